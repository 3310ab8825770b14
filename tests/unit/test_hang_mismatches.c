/* Collectives on which ranks disagree without hanging, and differences that MPI allows. */
#include "hang_check.h"

enum { BRIDGE = 10 };

static void finish_all(void)
{
    MG_EACH (rank, job->ranks) {
        rank->phase = MG_PHASE_FINALIZED;
        rank->life = MG_LIFE_GONE;
        rank->steady = false;
    }
}

/* The last rank makes `odd` as its fourth call. */
static void play(struct mg_op usual, struct mg_op odd, int calls)
{
    for (int i = 0; i < calls; i++)
        for (int32_t world_rank = 0; world_rank < job->world_size; world_rank++)
            build_call(job, world_rank, i == 3 && world_rank == job->world_size - 1 ? odd : usual);
}

static struct mg_op with_data(struct mg_op op, uint8_t basic_type, uint32_t elements)
{
    op.basic_type = basic_type;
    op.elements = elements;
    op.bytes = basic_type == MG_BASIC_BYTE ? elements : 4 * (uint64_t)elements;
    op.signature = basic_type * elements;
    op.flags = basic_type == MG_BASIC_BYTE ? MG_OP_UNTYPED : 0;
    return op;
}

static void expect(struct mg_op odd, int calls, const char *says)
{
    start_job(3);
    odd.site = line(5);
    play(with_data(bcast_op(WORLD, 0, line(5)), MG_BASIC_INT, 2), odd, calls);
    finish_all();
    if (says)
        assert_verdict(says);
    else
        assert_healthy();
}

TEST(each_argument_is_named_with_both_values)
{
    struct mg_op bcast = bcast_op(WORLD, 0, 0);

    expect(barrier_op(WORLD, 0), 5,
           "mismatch culprits=2 victims=0-1: rank 2 calls MPI_Barrier as collective #4 on "
           "MPI_COMM_WORLD, but ranks 0-1 call MPI_Bcast");
    expect(bcast_op(WORLD, 2, 0), 5, "rank 2 passes root 2 to MPI_Bcast #4");
    expect(with_data(bcast, MG_BASIC_INT, 3), 5,
           "3 MPI_INT (12 bytes) to MPI_Bcast #4 on MPI_COMM_WORLD, but ranks 0-1 pass 2 MPI_INT");
    expect(with_data(bcast, MG_BASIC_FLOAT, 2), 5, "rank 2 passes 2 MPI_FLOAT (8 bytes)");
    expect(with_data(bcast, MG_BASIC_BYTE, 9), 5, "rank 2 passes 9 bytes");
}

TEST(bytes_are_compared_by_size_only)
{
    expect(with_data(bcast_op(WORLD, 0, 0), MG_BASIC_BYTE, 8), 5, NULL);
    expect(with_data(bcast_op(WORLD, 0, 0), MG_BASIC_BYTE, 8), 100, NULL);
}

TEST(packed_data_matches_anything)
{
    start_job(2);
    struct mg_op packed = with_data(bcast_op(WORLD, 0, line(5)), MG_BASIC_PACKED, 9);
    packed.flags = MG_OP_UNSIZED;
    play(bcast_op(WORLD, 0, line(5)), packed, 5);
    struct mg_digest *digest = &build_rank_comm(job, 1, WORLD)->digest;
    digest->packed = digest->untyped = 4;
    assert_healthy();
}

TEST(a_call_that_has_left_the_ring_is_placed_by_its_line)
{
    struct mg_op maximum = allreduce_op(WORLD, 0);

    expect(with_data(bcast_op(WORLD, 0, 0), MG_BASIC_INT, 3), 100,
           "culprits=2 victims=0-1: rank 2 and ranks 0-1 disagree on the amount of data in an "
           "earlier MPI_Bcast on MPI_COMM_WORLD\nrank");
    assert_verdict("called MPI_Bcast at app.c:5");

    start_job(3);
    maximum.reduction = MG_REDUCTION_MAX;
    maximum.site = line(5);
    play(allreduce_op(WORLD, line(5)), maximum, 100);
    assert_verdict(
        "rank 2 passes MPI_MAX to MPI_Allreduce #4 on MPI_COMM_WORLD, but ranks 0-1 pass "
        "MPI_SUM");
}

TEST(digests_alone_are_enough)
{
    expect(bcast_op(WORLD, 2, 0), 100, "mismatch culprits=2 ");
    MG_EACH (rank, job->ranks)
        rank->site_totals.count = 0;
    assert_verdict(
        "disagree on the operation, root or reduction in one of the first 64 collectives");
}

TEST(running_ranks_are_compared_only_at_equal_numbers)
{
    for (int guilty = 0; guilty < 2; guilty++) {
        start_job(3);
        play(bcast_op(WORLD, 0, line(5)), bcast_op(WORLD, guilty, line(5)), 70);
        for (int32_t world_rank = 0; world_rank < 3; world_rank++) {
            for (int32_t i = 0; i < world_rank; i++)
                build_call(job, world_rank, bcast_op(WORLD, 0, line(5)));
            build_still(job, world_rank, 0);
        }
        struct mg_thread *torn = build_rank(job, 1)->threads.items;
        if (guilty) {
            assert_verdict("mismatch culprits=2 victims=0-1:");
        } else {
            torn->recent.items[20].call = MG_CALL_Barrier;
            assert_healthy();
        }
    }
}

TEST(a_vote_waits_for_a_running_rank_that_could_turn_it)
{
    start_job(3);
    play(bcast_op(WORLD, 0, line(5)), bcast_op(WORLD, 1, line(5)), 70);
    for (int i = 0; i < 64; i++)
        build_call(job, 0, bcast_op(WORLD, 0, line(5)));
    build_still(job, 0, 0);
    assert_healthy();
    for (int i = 0; i < 2 * 64; i++)
        build_call(job, 1 + i % 2, bcast_op(WORLD, 0, line(5)));
    assert_verdict("mismatch culprits=2 victims=0-1:");
}

TEST(the_sides_of_an_intercommunicator_differ_in_their_arguments)
{
    start_job(3);
    build_intercomm(job, BRIDGE, MEMBERS(0, 1), MEMBERS(2));
    build_call(job, 0, bcast_op(BRIDGE, MG_PEER_ROOT, line(5)));
    build_call(job, 1, with_data(bcast_op(BRIDGE, MG_PEER_NONE, line(5)), MG_BASIC_INT, 0));
    build_call(job, 2, bcast_op(BRIDGE, 0, line(6)));
    build_call(job, 0, barrier_op(BRIDGE, line(7)));
    assert_healthy();
    build_call(job, 1, barrier_op(BRIDGE, line(7)));
    build_call(job, 2, allreduce_op(BRIDGE, line(8)));
    assert_verdict("mismatch culprits=2 ");
}

TEST(a_record_that_cannot_be_believed_accuses_nobody)
{
    expect(bcast_op(WORLD, 2, 0), 5, "mismatch ");
    build_rank(job, 2)->gaps = MG_GAP_CALLS;
    assert_healthy();
    build_rank(job, 2)->gaps = 0;
    build_rank_comm(job, 0, WORLD)->flags = MG_COMM_UNSURE_ID;
    assert_healthy();
}

TEST(a_part_of_the_job_is_compared_and_says_so)
{
    expect(bcast_op(WORLD, 2, 0), 5, "mismatch ");
    build_forget(job, 0);
    assert_verdict("mismatch culprits=1-2 ");
    assert_verdict("2 of the 3 members could be compared");
}

TEST(a_call_that_the_others_never_made_shows_once_they_have_finished)
{
    start_job(3);
    build_call(job, 0, bcast_op(WORLD, 0, line(5)));
    assert_healthy();
    finish_all();
    assert_verdict("mismatch culprits=0 victims=1-2: rank 0 called MPI_Bcast #1 on MPI_COMM_WORLD, "
                   "but ranks 1-2 finished without calling it");
}

TEST(pairwise_amounts_must_balance_over_all_members)
{
    start_job(3);
    struct mg_op op = collective_op(MG_CALL_Alltoallv, MG_OP_COLL_LOOSE, WORLD, line(5));
    op.flags = MG_OP_UNSIZED;
    op.elements = op.signature = 0; /* the call's own shares fit, so only the sums can tell */
    play(op, op, 2);
    build_rank_comm(job, 0, WORLD)->size_balance = 77;
    build_rank_comm(job, 2, WORLD)->size_balance = -UINT64_C(77);
    assert_healthy();
    build_rank_comm(job, 1, WORLD)->size_balance = 5;
    assert_verdict(
        "mismatch culprits= victims=0-2: in MPI_Alltoallv on MPI_COMM_WORLD, the amount");
    build_rank_comm(job, 1, WORLD)->size_balance = -12 * mg_pair_weight(1, 2);
    assert_verdict(
        "mismatch culprits=1-2 victims=0: in MPI_Alltoallv on MPI_COMM_WORLD, the amount "
        "of data that rank 1 sends is not the one that rank 2 expects");
    build_forget(job, 0);
    assert_healthy();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(each_argument_is_named_with_both_values),
        HANG_TEST(bytes_are_compared_by_size_only),
        HANG_TEST(packed_data_matches_anything),
        HANG_TEST(a_call_that_has_left_the_ring_is_placed_by_its_line),
        HANG_TEST(digests_alone_are_enough),
        HANG_TEST(running_ranks_are_compared_only_at_equal_numbers),
        HANG_TEST(a_vote_waits_for_a_running_rank_that_could_turn_it),
        HANG_TEST(the_sides_of_an_intercommunicator_differ_in_their_arguments),
        HANG_TEST(a_record_that_cannot_be_believed_accuses_nobody),
        HANG_TEST(a_part_of_the_job_is_compared_and_says_so),
        HANG_TEST(a_call_that_the_others_never_made_shows_once_they_have_finished),
        HANG_TEST(pairwise_amounts_must_balance_over_all_members),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
