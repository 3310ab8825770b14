/* Which clues a finding shows, and what is ruled out before MPI is suspected. */
#include "hang_check.h"

#include "death_builder.h"
#include "record/shares.h"
#include "snapshot/model/clues.h"

enum { BRIDGE = 10 };

#define LIBRARY "suspect the MPI library"

static struct mg_clue *give(int32_t world_rank, enum mg_clue_kind kind, const char *what)
{
    struct mg_rank *rank = build_rank(job, world_rank);
    struct mg_clue *clue = mg_clues_add(job, rank, kind, line(3), what, "why");

    clue->tid = rank->threads.items[0].tid;
    clue->progress = rank->threads.items[0].progress;
    return clue;
}

static void assert_lacks(const char *text, const char *part)
{
    if (strstr(text, part))
        fail_msg("\"%s\" is in \"%s\"", part, text);
}

/* All ranks are in one large broadcast, which does not return. */
static void start_stuck_job(int32_t first_stuck)
{
    struct mg_op op;

    start_job(3);
    op = bcast_op(WORLD, 0, line(5));
    op.bytes = 1 << 30;
    for (int32_t world_rank = 0; world_rank < 3; world_rank++)
        (world_rank < first_stuck ? build_call : build_enter)(job, world_rank, op);
}

TEST(equal_clues_of_the_culprits_make_one_first_note)
{
    start_job(3);
    build_crash(job, 0, 1, line(9));
    build_crash(job, 1, 1, line(9));
    for (int32_t world_rank = 0; world_rank < 3; world_rank++)
        give(world_rank, MG_CLUE_LIMIT, "descriptors ran out");
    assert_contains(verdict_text(job),
                    "app.c:9 | on ranks 0-1, descriptors ran out at app.c:3: why |");
}

TEST(an_old_error_is_no_clue)
{
    start_job(2);
    build_call(job, 1, barrier_op(WORLD, line(5)));
    give(1, MG_CLUE_RETURNED_ERROR, "MPI_Barrier returned an error");
    build_crash(job, 1, 1, line(9));
    assert_contains(verdict_text(job), "returned an error");
    build_rank(job, 1)->threads.items[0].progress += 2 * MG_CLUE_RECENT_PROGRESS;
    assert_lacks(verdict_text(job), "returned an error");
}

TEST(an_exception_outweighs_a_majority)
{
    start_job(3);
    build_enter(job, 0, allreduce_op(WORLD, line(5)));
    build_enter(job, 1, barrier_op(WORLD, line(6)));
    build_enter(job, 2, barrier_op(WORLD, line(6)));
    assert_contains(verdict_text(job), "deadlock [0]");
    give(1, MG_CLUE_EXCEPTION, "it was thrown");
    give(2, MG_CLUE_EXCEPTION, "it was thrown");
    assert_contains(verdict_text(job), "deadlock [1-2]");
}

TEST(an_exception_after_the_call_in_dispute_does_not)
{
    start_job(3);
    build_enter(job, 0, allreduce_op(WORLD, line(5)));
    for (int32_t world_rank = 1; world_rank < 3; world_rank++) {
        build_call(job, world_rank, bcast_op(WORLD, 1, line(6)));
        give(world_rank, MG_CLUE_EXCEPTION, "it was thrown");
        build_finalize(job, world_rank, line(7));
    }
    assert_contains(verdict_text(job), "deadlock [0]");
}

TEST(the_library_is_suspected_only_without_a_breach)
{
    static const enum mg_clue_kind breaches[] = { MG_CLUE_THREADS_AT_ONCE, MG_CLUE_WRONG_THREAD,
                                                  MG_CLUE_LOST_BUFFER };

    for (size_t i = 0; i < MG_LENGTH(breaches); i++) {
        start_stuck_job(0);
        assert_contains(verdict_text(job), LIBRARY);
        give(2, breaches[i], "a rule was broken");
        assert_contains(verdict_text(job), "stall [2] rank 2 ");
        assert_contains(verdict_text(job), "a rule was broken");
        assert_lacks(verdict_text(job), "done its part");
    }
}

TEST(a_rank_outside_mpi_keeps_the_blame)
{
    start_job(2);
    build_enter(job, 0, barrier_op(WORLD, line(5)));
    give(0, MG_CLUE_THREADS_AT_ONCE, "a rule was broken");
    assert_contains(verdict_text(job), "stall [1]");
}

TEST(a_collective_that_failed_on_another_rank_explains_the_wait)
{
    start_stuck_job(1);
    give(0, MG_CLUE_RETURNED_ERROR, "MPI_Bcast returned an error")->call = MG_CALL_Bcast;
    build_enter(job, 0, barrier_op(WORLD, line(6)));
    assert_contains(verdict_text(job),
                    "stall [0] rank 0 got an error from MPI_Bcast #1 and went on");
}

TEST(a_wait_in_finalize_is_laid_to_what_came_before)
{
    for (int mistake = 0; mistake < 4; mistake++) {
        start_job(3);
        for (int32_t world_rank = 0; world_rank < 3; world_rank++) {
            bool odd = world_rank == 2;
            build_call(job, world_rank, bcast_op(WORLD, odd && mistake == 1, line(5)));
            if (odd && mistake == 2)
                build_call(job, world_rank, bcast_op(WORLD, 2, line(6)));
            if (odd && mistake == 3)
                build_post(job, world_rank, send_op(WORLD, 0, 1, line(7)));
            build_finalize(job, world_rank, line(9));
        }
        assert_contains(verdict_text(job), mistake ? "stall [2] rank 2 " : LIBRARY);
    }
}

TEST(a_crash_in_mpi_goes_back_to_a_lost_buffer_of_a_peer)
{
    start_job(2);
    struct mg_death *death = build_crash(job, 0, 1, line(9));
    give(1, MG_CLUE_LOST_BUFFER, "a buffer was freed");
    assert_contains(verdict_text(job), "crash [0]");
    death->call = MG_CALL_Recv;
    assert_contains(verdict_text(job), "crash [1] rank 1 gave up the buffer");
}

static void play_roots(int32_t first, int32_t second, int32_t third)
{
    start_job(3);
    build_intercomm(job, BRIDGE, MEMBERS(0, 1), MEMBERS(2));
    build_call(job, 0, bcast_op(BRIDGE, first, line(5)));
    build_call(job, 1, bcast_op(BRIDGE, second, line(5)));
    build_call(job, 2, bcast_op(BRIDGE, third, line(5)));
}

TEST(the_roots_on_an_intercommunicator_must_fit)
{
    play_roots(MG_PEER_NONE, MG_PEER_ROOT, 1);
    assert_healthy();
    play_roots(0, 0, MG_PEER_ROOT);
    assert_healthy();
    play_roots(MG_PEER_ROOT, MG_PEER_NONE, 1);
    assert_verdict("mismatch culprits=2 ");
    play_roots(0, MG_PEER_NONE, 0);
    assert_verdict("mismatch culprits=0 ");
    play_roots(MG_PEER_ROOT, MG_PEER_ROOT, 0);
    assert_verdict("mismatch culprits=1 ");
}

/* Rank 1 is in a scatter, from which the others have gone on into `later` broadcasts. */
static void play_scatter(uint64_t balance, int later, uint8_t basic_type)
{
    start_job(3);
    for (int32_t world_rank = 0; world_rank < 3; world_rank++) {
        struct mg_op op = collective_op(MG_CALL_Scatterv, MG_OP_COLL_LOOSE, WORLD, line(5));
        uint64_t own = world_rank == 1 ? balance : 0;
        op.peer = 0;
        op.flags = MG_OP_UNSIZED;
        op.basic_type = basic_type;
        op.signature = (uint32_t)own;
        op.elements = (uint32_t)(own >> 32);
        build_call(job, world_rank, op);
        build_rank_comm(job, world_rank, WORLD)->size_balance = own;
        build_rank_comm(job, world_rank, WORLD)->digest.packed = basic_type;
        for (int i = 0; i < later && world_rank != 1; i++)
            build_call(job, world_rank, bcast_op(WORLD, 0, line(6)));
    }
}

TEST(amounts_are_compared_although_some_ranks_are_ahead)
{
    play_scatter(-20 * mg_pair_weight(0, 1), 2, 0);
    assert_verdict("rank 0 sends 20 bytes less than rank 1 expects in MPI_Scatterv #1");
    play_scatter(-20 * mg_pair_weight(0, 1), 40, 0);
    assert_verdict("mismatch culprits=0-1 ");
    play_scatter(-20 * mg_pair_weight(0, 1), 2, MG_BASIC_PACKED);
    assert_healthy();
    play_scatter(0, 2, 0);
    assert_healthy();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(equal_clues_of_the_culprits_make_one_first_note),
        HANG_TEST(an_old_error_is_no_clue),
        HANG_TEST(an_exception_outweighs_a_majority),
        HANG_TEST(an_exception_after_the_call_in_dispute_does_not),
        HANG_TEST(the_library_is_suspected_only_without_a_breach),
        HANG_TEST(a_rank_outside_mpi_keeps_the_blame),
        HANG_TEST(a_collective_that_failed_on_another_rank_explains_the_wait),
        HANG_TEST(a_wait_in_finalize_is_laid_to_what_came_before),
        HANG_TEST(a_crash_in_mpi_goes_back_to_a_lost_buffer_of_a_peer),
        HANG_TEST(the_roots_on_an_intercommunicator_must_fit),
        HANG_TEST(amounts_are_compared_although_some_ranks_are_ahead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
