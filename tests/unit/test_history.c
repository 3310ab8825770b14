/* Blame by history: who departed, and when the past must not decide. */
#include "hang_check.h"

#include "snapshot/reader/trail.h"

enum { STEPS = 40, OTHER = 10 };

static const char *explain(const struct mg_rank *failed)
{
    struct mg_arena *arena = &findings.arena;

    mg_history_blame(job, failed, &findings);
    assert_true(findings.all.count > 0);
    const struct mg_finding *first = findings.all.items;
    const char *text = mg_arena_printf(arena, "culprits=%s: %s\n",
                                       mg_rankset_format(arena, &first->culprits), first->summary);
    MG_EACH (note, first->notes)
        text = mg_arena_printf(arena, "%s%s\n", text, *note);
    assert_false(mg_rankset_overlaps(&first->culprits, &first->victims));
    return text;
}

static const char *blame(void)
{
    verdict();
    return explain(NULL);
}

static const char *blame_failure(int32_t world_rank, enum mg_finding_kind kind, uint32_t flags)
{
    struct mg_rank *rank = build_rank(job, world_rank);

    rank->death = MG_NEW(&job->arena, struct mg_death, 1);
    rank->death->flags = flags;
    mg_findings_add(&findings, kind, "it failed")->culprits =
        mg_rankset_of(&findings.arena, world_rank);
    return explain(rank);
}

static struct mg_op sized(struct mg_op op, uint64_t bytes)
{
    op.bytes = bytes;
    return op;
}

static void message(int32_t from, int32_t to, uint32_t at, uint64_t bytes)
{
    build_call(job, from, sized(send_op(WORLD, to, 0, line(at)), bytes));
    build_call(job, to, sized(recv_op(WORLD, from, 0, line(at + 1)), bytes));
}

/* The first rank asks at line 10, and the second answers at line 20. */
static void talk(int32_t first, int32_t second, int steps)
{
    for (int step = 0; step < steps; step++) {
        message(first, second, 10, 4);
        message(second, first, 20, 4);
    }
}

static void skip_question(int32_t first, int32_t second)
{
    build_enter(job, first, recv_op(WORLD, second, 0, line(21)));
    build_enter(job, second, recv_op(WORLD, first, 0, line(11)));
}

TEST(a_skipped_send_is_blamed_on_its_rank_alone)
{
    for (int32_t size = 2; size <= 200; size += 198) {
        start_job(size);
        talk(size - 1, 0, STEPS);
        skip_question(size - 1, 0);
        const char *text = blame();
        assert_contains(text, size == 2 ? "culprits=1: rank 1 " : "culprits=199: rank 199 ");
        assert_contains(text, "skipped the MPI_Send at app.c:10, which it made in each of the 40 "
                              "steps before\nas a result, ");
        assert_contains(text, "which is not a proof");
        assert_int_equal(findings.all.items[0].kind, MG_FINDING_DEADLOCK);
    }
}

TEST(without_a_past_both_ends_are_named)
{
    start_job(2);
    build_enter(job, 0, recv_op(WORLD, 1, 0, line(3)));
    build_enter(job, 1, barrier_op(WORLD, line(4)));
    assert_contains(blame(), "culprits=0-1: ");
    assert_contains(blame(), MG_PHRASE_BOTH_ENDS);
}

TEST(peers_stand_in_for_a_past)
{
    start_job(4);
    for (int32_t world_rank = 0; world_rank < 4; world_rank++)
        for (uint32_t at = 100; at < 100 + STEPS; at++)
            build_call(job, world_rank, barrier_op(WORLD, line(at)));
    talk(2, 3, 1);
    skip_question(0, 1);
    for (int32_t world_rank = 2; world_rank < 4; world_rank++)
        build_enter(job, world_rank, barrier_op(WORLD, line(30)));
    assert_contains(
        blame(),
        "culprits=0: rank 0 skipped the MPI_Send at app.c:10, which rank 2 made at that point");
}

TEST(an_extra_collective_breaks_a_tie)
{
    start_job(2);
    for (int step = 0; step < 2 * STEPS; step++) {
        for (int32_t world_rank = 0; world_rank < 2; world_rank++) {
            if (world_rank == 1 && step == STEPS)
                build_call(job, 1, allreduce_op(WORLD, line(5)));
            build_call(job, world_rank, allreduce_op(WORLD, line(6)));
            if (world_rank == 0 || step < 2 * STEPS - 1)
                build_call(job, world_rank, allreduce_op(WORLD, line(7)));
        }
    }
    build_finalize(job, 0, line(9));
    build_enter(job, 1, allreduce_op(WORLD, line(7)));
    assert_contains(blame(), "culprits=1: rank 1 made an extra MPI_Allreduce at app.c:5, which it "
                             "made in none of the 40 steps before");

    /* Once that call has left the trail, the end of rank 0's loop must not be taken for a skip. */
    MG_EACH (rank, job->ranks) {
        rank->trail.items += rank->trail.count - STEPS;
        rank->trail.count = STEPS;
    }
    assert_contains(blame(), "culprits=0-1: ");
}

TEST(a_loop_that_ends_earlier_on_one_side_decides_nothing)
{
    start_job(2);
    talk(0, 1, STEPS);
    build_finalize(job, 0, line(30));
    build_enter(job, 1, recv_op(WORLD, 0, 0, line(11)));
    assert_contains(blame(), "culprits=0-1: ");
}

/* A sum made of messages to rank 0, and two broadcasts from one line. */
static void sum_by_messages(int steps)
{
    for (int step = 0; step < steps; step++) {
        for (int32_t world_rank = 1; world_rank < job->world_size; world_rank++)
            message(world_rank, 0, 10, 4);
        for (int32_t call = 0; call < 2 * job->world_size; call++)
            build_call(job, call / 2, bcast_op(WORLD, 0, line(12)));
    }
    build_enter(job, 0, recv_op(WORLD, 1, 0, line(11)));
}

TEST(a_habit_may_follow_a_line_that_makes_several_calls)
{
    start_job(2);
    build_comm(job, OTHER, MG_COMM_INTRA, "other", MEMBERS(0, 1));
    sum_by_messages(STEPS);
    build_enter(job, 1, barrier_op(OTHER, line(30)));
    assert_contains(blame(), "culprits=1: rank 1 called MPI_Barrier at app.c:30 instead of the "
                             "MPI_Send at app.c:10, which it made in each of the 40 steps before");
}

TEST(a_rank_that_finishes_alone_is_outvoted_and_an_early_message_is_no_near_miss)
{
    start_job(3);
    sum_by_messages(STEPS);
    build_finalize(job, 1, line(30));
    build_call(job, 2, sized(send_op(WORLD, 0, 0, line(10)), 4));
    build_enter(job, 2, bcast_op(WORLD, 0, line(12)));
    assert_contains(blame(), "culprits=1: rank 1 skipped the MPI_Send at app.c:10");
    assert_null(strstr(blame(), "near"));
}

TEST(neighbours_outvote_a_rank_but_workers_do_not_outvote_their_master)
{
    start_job(3);
    for (int step = 0; step < 2; step++)
        for (int32_t world_rank = 0; world_rank < 3; world_rank++)
            for (int32_t peer = 0; peer < 3; peer++)
                if (peer != world_rank)
                    message(peer, world_rank, 10, 4);
    build_finalize(job, 1, line(30));
    build_enter(job, 0, recv_op(WORLD, 1, 0, line(11)));
    build_enter(job, 2, recv_op(WORLD, 1, 0, line(11)));
    assert_contains(blame(), "culprits=1: ");
    assert_contains(blame(), "rank 1 is named alone");

    start_job(3);
    talk(1, 0, 2);
    talk(1, 2, 2);
    build_finalize(job, 1, line(30));
    build_enter(job, 0, recv_op(WORLD, 1, 0, line(11)));
    build_enter(job, 2, recv_op(WORLD, 1, 0, line(11)));
    assert_contains(blame(), "culprits=0-2: ");
}

TEST(an_independent_deadlock_keeps_its_culprits)
{
    start_job(4);
    talk(0, 1, STEPS);
    skip_question(0, 1);
    build_enter(job, 2, recv_op(WORLD, 3, 5, line(40)));
    build_enter(job, 3, recv_op(WORLD, 2, 5, line(40)));
    assert_contains(blame(), "culprits=0,2-3: rank 0 skipped");
}

TEST(two_departures_clear_nobody)
{
    start_job(4);
    for (int32_t first = 0; first < 4; first += 2) {
        talk(first, first + 1, STEPS);
        skip_question(first, first + 1);
    }
    assert_contains(blame(), "culprits=0-3: ");
    assert_contains(blame(), "do not decide who went wrong: perhaps rank 0 skipped");
}

TEST(a_rank_that_computes_is_not_excused)
{
    start_job(2);
    talk(0, 1, STEPS);
    message(0, 1, 10, 4);
    build_call(job, 0, send_op(WORLD, 1, 0, line(15)));
    build_enter(job, 0, recv_op(WORLD, 1, 0, line(21)));
    assert_contains(blame(), "culprits=1: rank 1 is outside MPI");
}

/* Rank 0 sends a count and then the data, but leaves out the last count. */
static void drop_count(int steps, uint64_t data_bytes)
{
    start_job(2);
    for (int step = 0; step < steps; step++) {
        message(0, 1, 10, 8);
        message(0, 1, 12, data_bytes);
    }
    build_call(job, 0, sized(send_op(WORLD, 1, 0, line(12)), data_bytes));
}

TEST(a_truncation_is_followed_back_to_the_dropped_send)
{
    drop_count(STEPS, 800);
    build_enter(job, 1, sized(recv_op(WORLD, 0, 0, line(11)), 8));
    const char *text = blame_failure(1, MG_FINDING_MPI_ERROR, MG_DEATH_TRUNCATED);
    assert_contains(text, "culprits=0: rank 0 skipped the MPI_Send at app.c:10");
    assert_contains(text, "rank 0 sent 800 bytes with MPI_Send at app.c:12, but rank 1's MPI_Recv "
                          "at app.c:11 has room for 8 bytes");
}

TEST(a_first_truncation_names_both_ends)
{
    drop_count(0, 800);
    build_call(job, 0, send_op(WORLD, 1, 0, line(14)));
    build_enter(job, 1, sized(recv_op(WORLD, MG_PEER_ANY, 0, line(11)), 8));
    assert_contains(blame_failure(1, MG_FINDING_MPI_ERROR, MG_DEATH_TRUNCATED),
                    "culprits=0-1: it failed\nrank 0 sent 800 bytes with MPI_Send at app.c:12, but "
                    "rank 1's MPI_Recv at app.c:11 has room for 8 bytes\n" MG_PHRASE_BOTH_ENDS);
}

TEST(a_crash_is_blamed_on_the_sender_only_if_the_wrong_message_arrived)
{
    drop_count(STEPS, 4);
    assert_string_equal(blame_failure(1, MG_FINDING_CRASH, 0), "culprits=1: it failed\n");
    drop_count(STEPS, 4);
    build_call(job, 1, sized(recv_op(WORLD, 0, 0, line(11)), 8));
    assert_contains(blame_failure(1, MG_FINDING_CRASH, 0), "culprits=0: rank 0 skipped");
}

TEST(so_is_a_refusal_of_more_memory_than_the_rank_has)
{
    for (uint64_t bytes = 1 << 20; bytes <= UINT64_C(1) << 40; bytes <<= 20) {
        drop_count(STEPS, 4);
        build_call(job, 1, sized(recv_op(WORLD, 0, 0, line(11)), 8));
        struct mg_memory *memory = MG_NEW(&job->arena, struct mg_memory, 1);
        memory->refusals[0] = (struct mg_refusal){
            .number = 1, .items = 1, .item_bytes = bytes, .stock.virtual_bytes = 1 << 30
        };
        build_rank(job, 1)->memory = memory;
        assert_contains(blame_failure(1, MG_FINDING_OUT_OF_MEMORY, 0),
                        bytes > 1 << 30 ? "culprits=0: rank 0 skipped" : "culprits=1: it failed");
    }
}

TEST(a_near_miss_counts_for_a_wildcard)
{
    for (int steps = 0; steps <= STEPS; steps += STEPS) {
        start_job(3);
        for (int step = 0; step < steps; step++) {
            build_call(job, 2, send_op(WORLD, 0, 96, line(5)));
            build_call(job, 0, recv_op(WORLD, MG_PEER_ANY, 96, line(6)));
            build_received(job, 0, &(struct mg_op){ .comm_id = WORLD, .peer = 2, .tag = 96 });
        }
        build_call(job, 2, send_op(WORLD, 0, 97, line(5)));
        build_enter(job, 0, recv_op(WORLD, MG_PEER_ANY, 96, line(6)));
        build_finalize(job, 1, line(9));
        build_finalize(job, 2, line(9));
        assert_contains(blame(), steps ? "culprits=2: rank 2 passed tag 97 to the MPI_Send at "
                                         "app.c:5, but tag 96 in each of the 40 steps before"
                                       : "culprits=0,2: ");
    }
}

TEST(a_send_whose_peer_varies_has_no_habit)
{
    start_job(3);
    for (int step = 0; step <= STEPS; step++) {
        int32_t to = step / 4 % 2;
        build_call(job, 2, send_op(WORLD, to, 1, line(5)));
        build_call(job, 2, send_op(WORLD, 2, 2, line(7)));
        build_call(job, 2, recv_op(WORLD, 2, 2, line(8)));
        if (step < STEPS)
            build_call(job, to, recv_op(WORLD, 2, 1, line(6)));
    }
    build_enter(job, 1, recv_op(WORLD, 2, 1, line(6)));
    build_finalize(job, 0, line(9));
    build_finalize(job, 2, line(9));
    assert_contains(blame(), "culprits=0-2: rank 1 waits for");
}

TEST(a_wildcard_names_the_member_that_has_not_sent)
{
    start_job(4);
    for (int32_t from = 1; from < 3; from++) {
        build_call(job, from, send_op(WORLD, 0, 1, line(5)));
        build_call(job, 0, recv_op(WORLD, MG_PEER_ANY, 1, line(6)));
        build_received(job, 0, &(struct mg_op){ .comm_id = WORLD, .peer = from, .tag = 1 });
    }
    build_enter(job, 0, recv_op(WORLD, MG_PEER_ANY, 1, line(6)));
    for (int32_t from = 1; from < 4; from++)
        build_enter(job, from, barrier_op(WORLD, line(9)));
    assert_contains(blame(), "culprits=0,3: ");
    assert_contains(blame(), "rank 3 may be the other end: rank 3 has sent rank 0 fewer messages");
}

/* Reads a trail whose steps have their numbers as tags. */
static const struct mg_rank *read_trail(int32_t world_size, uint64_t count, uint64_t count_before)
{
    static struct mg_trail trail;

    start_job(1);
    job->world_size = world_size;
    for (trail.count = 0; trail.count < count;)
        mg_trail_add(&trail, &(struct mg_step){ .tag = (int32_t)trail.count });
    mg_trail_read(&(struct mg_site_reader){ .job = job }, job->ranks.items, &trail, count_before,
                  NULL);
    return job->ranks.items;
}

TEST(a_snapshot_keeps_the_latest_steps_of_a_rank_that_stands_still)
{
    const struct mg_rank *rank = read_trail(4, 10000, 10000);

    assert_int_equal(rank->trail.count, MG_TRAIL_STEPS - 1);
    assert_int_equal(rank->trail.items[0].tag, 10000 - rank->trail.count);
    assert_int_equal(rank->trail.items[rank->trail.count - 1].tag, 9999);
    assert_int_equal(read_trail(4, 3, 3)->trail.count, 3);
    assert_int_equal(read_trail(4, 10000, 9999)->trail.count, 0);
    assert_int_equal(read_trail(32768, 10000, 10000)->trail.count, 64);
    assert_int_equal(read_trail(1000000, 10000, 10000)->trail.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(a_skipped_send_is_blamed_on_its_rank_alone),
        HANG_TEST(without_a_past_both_ends_are_named),
        HANG_TEST(peers_stand_in_for_a_past),
        HANG_TEST(an_extra_collective_breaks_a_tie),
        HANG_TEST(a_loop_that_ends_earlier_on_one_side_decides_nothing),
        HANG_TEST(a_habit_may_follow_a_line_that_makes_several_calls),
        HANG_TEST(a_rank_that_finishes_alone_is_outvoted_and_an_early_message_is_no_near_miss),
        HANG_TEST(neighbours_outvote_a_rank_but_workers_do_not_outvote_their_master),
        HANG_TEST(an_independent_deadlock_keeps_its_culprits),
        HANG_TEST(two_departures_clear_nobody),
        HANG_TEST(a_rank_that_computes_is_not_excused),
        HANG_TEST(a_truncation_is_followed_back_to_the_dropped_send),
        HANG_TEST(a_first_truncation_names_both_ends),
        HANG_TEST(a_crash_is_blamed_on_the_sender_only_if_the_wrong_message_arrived),
        HANG_TEST(so_is_a_refusal_of_more_memory_than_the_rank_has),
        HANG_TEST(a_near_miss_counts_for_a_wildcard),
        HANG_TEST(a_send_whose_peer_varies_has_no_habit),
        HANG_TEST(a_wildcard_names_the_member_that_has_not_sent),
        HANG_TEST(a_snapshot_keeps_the_latest_steps_of_a_rank_that_stands_still),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
