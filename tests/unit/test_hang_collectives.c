/* Hangs in collectives: who is missing, who is merely held up, and what counts as proof. */
#include "hang_check.h"

#include "base/options.h"

enum { ROW = 10, OTHER_ROW, COLUMN };

static void enter_all_but(int32_t absent, struct mg_op op)
{
    for (int32_t world_rank = 0; world_rank < job->world_size; world_rank++)
        if (world_rank != absent)
            build_enter(job, world_rank, op);
}

static void call_all(struct mg_op op)
{
    for (int32_t world_rank = 0; world_rank < job->world_size; world_rank++)
        build_call(job, world_rank, op);
}

TEST(a_job_in_which_nobody_waits_is_not_hung)
{
    start_job(3);
    assert_healthy();
}

TEST(a_rank_outside_mpi_causes_a_stall_only_after_the_timeout)
{
    start_job(4);
    enter_all_but(2, allreduce_op(WORLD, line(9)));
    assert_verdict("stall culprits=2 victims=0-1,3: rank 2 is missing from MPI_Allreduce #1 on "
                   "MPI_COMM_WORLD: it is outside MPI");
    build_still(job, 2, BUILD_TIMEOUT_MS - 1);
    assert_healthy();
    build_still(job, 2, BUILD_STILL_MS);
    job->timeout_ms = MG_TIMEOUT_OFF;
    assert_healthy();
}

TEST(ranks_that_got_stuck_a_moment_apart_are_named_together)
{
    start_job(4);
    build_enter(job, 0, barrier_op(WORLD, line(9)));
    build_still(job, 2, BUILD_TIMEOUT_MS - 500);
    build_still(job, 3, BUILD_TIMEOUT_MS / 2);
    assert_verdict("stall culprits=1-2 victims=0:");
}

TEST(a_late_arrival_is_a_victim_too)
{
    start_job(3);
    enter_all_but(2, barrier_op(WORLD, line(9)));
    build_still(job, 1, 10);
    assert_verdict("stall culprits=2 victims=0-1:");
}

TEST(a_rank_that_makes_progress_does_not_hide_one_that_is_stuck)
{
    start_job(3);
    build_enter(job, 0, barrier_op(WORLD, line(9)));
    build_still(job, 1, 10);
    assert_verdict("stall culprits=2 victims=0:");
}

TEST(a_skipped_collective_is_proven_only_among_steady_ranks)
{
    start_job(4);
    job->timeout_ms = MG_TIMEOUT_OFF;
    call_all(barrier_op(WORLD, line(24)));
    enter_all_but(2, allreduce_op(WORLD, line(12)));
    build_enter(job, 2, barrier_op(WORLD, line(24)));
    assert_string_equal(verdict(), "deadlock culprits=2 victims=0-1,3: rank 2 is missing from "
                                   "MPI_Allreduce #2 on MPI_COMM_WORLD\n"
                                   "rank 2 in MPI_Barrier #2 at app.c:24\n"
                                   "ranks 0-1,3 in MPI_Allreduce #2 at app.c:12\n"
                                   "last call made by all: MPI_Barrier #1 at app.c:24\n");
    build_still(job, 2, 10);
    assert_healthy();
}

TEST(a_tie_names_both_sides)
{
    start_job(2);
    build_enter(job, 0, allreduce_op(WORLD, line(12)));
    build_enter(job, 1, barrier_op(WORLD, line(24)));
    assert_verdict("deadlock culprits=0-1 victims=: rank 0 calls MPI_Allreduce as collective #1 on "
                   "MPI_COMM_WORLD, but rank 1 calls MPI_Barrier");
    assert_verdict("neither side is in the majority");
}

/* Rank 0 skips an allreduce on `comm`, which rank 1 enters. */
static void start_vote(int32_t world_size, uint64_t comm)
{
    start_job(world_size);
    job->timeout_ms = MG_TIMEOUT_OFF;
    build_comm(job, ROW, MG_COMM_INTRA, "copy", (const int32_t[]){ 0, 1, 2, 3, 4 },
               (size_t)world_size);
    build_enter(job, 0, barrier_op(WORLD, line(24)));
    build_enter(job, 1, allreduce_op(comm, line(12)));
}

TEST(a_rank_that_has_only_just_arrived_votes_like_the_others)
{
    for (int copy = 0; copy < 2; copy++) {
        start_vote(3, copy ? ROW : WORLD);
        build_enter(job, 2, allreduce_op(copy ? ROW : WORLD, line(12)));
        build_still(job, 2, 10);
        assert_verdict("deadlock culprits=0 victims=1-2: rank 0 is missing from MPI_Allreduce #1");
        assert_false(findings.all.items[0].provisional);
    }
}

TEST(a_vote_is_open_while_the_ranks_on_their_way_could_change_it)
{
    for (int copy = 0; copy < 2; copy++) {
        start_vote(5, copy ? ROW : WORLD);
        struct mg_op allreduce = allreduce_op(copy ? ROW : WORLD, line(12));
        assert_verdict("the majority may yet change: ranks 2-4 have reached neither call");
        build_enter(job, 2, allreduce);
        assert_verdict("deadlock culprits=0 victims=1-2:");
        assert_verdict("the majority may yet change: ranks 3-4 have reached neither call");
        assert_true(findings.all.items[0].provisional);
        build_enter(job, 3, allreduce);
        assert_null(strstr(verdict(), "may yet change"));
        assert_false(findings.all.items[0].provisional);
    }
}

TEST(a_rank_that_the_deadlock_holds_elsewhere_will_never_vote)
{
    start_vote(3, WORLD);
    build_enter(job, 2, recv_op(WORLD, 1, 7, line(30)));
    assert_verdict("deadlock culprits=0-1 victims=2:");
    assert_false(findings.all.items[0].provisional);
}

TEST(a_row_outvotes_the_ranks_that_do_not_belong_to_it)
{
    start_job(6);
    build_comm(job, ROW, MG_COMM_INTRA, "row", MEMBERS(0, 1, 2));
    for (int32_t world_rank = 0; world_rank < 6; world_rank++)
        build_enter(job, world_rank,
                    world_rank < 2 ? allreduce_op(ROW, line(5)) : barrier_op(WORLD, line(6)));
    assert_verdict(
        "deadlock culprits=2 victims=0-1,3-5: rank 2 is missing from MPI_Allreduce #1 on "
        "communicator \"row\"");
}

TEST(a_rank_that_is_missing_because_it_waits_is_a_victim)
{
    start_job(5);
    build_comm(job, ROW, MG_COMM_INTRA, "row", MEMBERS(0, 1, 2));
    build_comm(job, COLUMN, MG_COMM_INTRA, "column", MEMBERS(0, 3, 4));
    for (int32_t world_rank = 0; world_rank < 5; world_rank++)
        if (world_rank != 2)
            build_enter(job, world_rank, allreduce_op(world_rank < 2 ? ROW : COLUMN, line(5)));
    assert_verdict("stall culprits=2 victims=0-1,3-4:");
    assert_verdict("ranks 0-1 wait for rank 2 directly, and so hold up ranks 3-4");
    build_finalize(job, 2, line(9));
    assert_verdict("deadlock culprits=2 victims=0-1,3-4:");
}

TEST(a_symmetric_cycle_of_collectives_blames_all_its_members)
{
    start_job(4);
    build_comm(job, ROW, MG_COMM_INTRA, "a", MEMBERS(0, 1));
    build_comm(job, OTHER_ROW, MG_COMM_INTRA, "b", MEMBERS(1, 2));
    build_comm(job, COLUMN, MG_COMM_INTRA, "c", MEMBERS(2, 0));
    for (int32_t world_rank = 0; world_rank < 3; world_rank++)
        build_enter(job, world_rank, barrier_op(ROW + (uint64_t)world_rank, line(5)));
    build_enter(job, 3, barrier_op(WORLD, line(6)));
    assert_verdict("deadlock culprits=0-2 victims=3: ranks 0-2 wait in a cycle");
}

TEST(a_call_that_some_have_passed_comes_before_the_one_that_they_wait_in)
{
    start_job(3);
    build_comm(job, ROW, MG_COMM_INTRA, "copy", MEMBERS(0, 1, 2));
    struct mg_op gather = collective_op(MG_CALL_Gather, MG_OP_COLL_TO_ROOT, ROW, line(5));
    gather.peer = 0;
    build_enter(job, 0, gather);
    build_call(job, 1, gather);
    enter_all_but(0, barrier_op(WORLD, line(6)));
    assert_verdict("deadlock culprits=2 victims=0-1: rank 2 is missing from MPI_Gather #1");
}

TEST(a_broadcast_needs_only_its_root)
{
    start_job(3);
    build_enter(job, 1, bcast_op(WORLD, 0, line(5)));
    build_enter(job, 2, recv_op(WORLD, 1, 0, line(6)));
    assert_verdict("stall culprits=0 victims=1-2:");
}

TEST(a_loose_collective_is_released_by_any_member_that_can_go_on)
{
    start_job(3);
    build_enter(job, 0, collective_op(MG_CALL_Scan, MG_OP_COLL_LOOSE, WORLD, line(5)));
    build_enter(job, 1, recv_op(WORLD, 0, 0, line(6)));
    assert_verdict("stall culprits=2 victims=0-1:");
    build_finalize(job, 2, line(7));
    assert_verdict("deadlock ");
}

TEST(a_neighbourhood_collective_waits_only_for_neighbours)
{
    start_job(3);
    struct mg_rank *rank = build_rank(job, 0);
    rank->comms.items[0].neighbours = (struct mg_runs){ (uint32_t)rank->runs.count, 1 };
    *MG_PUSH(&job->arena, rank->runs) = (struct mg_run){ 1, 1, 1 };
    build_enter(job, 0, collective_op(MG_CALL_Neighbor_alltoall, MG_OP_COLL_NEIGHBOURS, WORLD, 0));
    assert_verdict("stall culprits=1 victims=0:");
}

TEST(on_an_intercommunicator_a_rank_needs_the_other_side)
{
    start_job(4);
    build_intercomm(job, ROW, MEMBERS(0, 1), MEMBERS(3, 2));
    build_enter(job, 0, allreduce_op(ROW, line(5)));
    build_enter(job, 3, allreduce_op(ROW, line(5)));
    build_still(job, 1, 10);
    assert_verdict("stall culprits=2 victims=0:");
}

TEST(matching_calls_that_never_return_blame_no_rank)
{
    start_job(3);
    enter_all_but(-1, allreduce_op(WORLD, line(5)));
    assert_verdict(
        "stall culprits= victims=0-2: all ranks have entered MPI_Allreduce #1 on "
        "MPI_COMM_WORLD, but it does not return: suspect the MPI library or the network");
    build_rank(job, 1)->life = MG_LIFE_STOPPED;
    assert_verdict("stall culprits=1 victims=0,2: rank 1 is stopped, so "
                   "MPI_Allreduce #1 on MPI_COMM_WORLD cannot finish");
}

TEST(different_sizes_explain_a_call_that_never_returns)
{
    struct mg_op larger = allreduce_op(WORLD, 0);

    start_job(3);
    larger.bytes = 8;
    larger.elements = 2;
    enter_all_but(1, allreduce_op(WORLD, line(5)));
    build_enter(job, 1, larger);
    assert_verdict("mismatch culprits=1 victims=0,2: rank 1 passes 2 MPI_INT (8 bytes) to");
    assert_verdict(
        "stall culprits=1 victims=0,2: rank 1 differs from the others on MPI_Allreduce #1");
    assert_int_equal(findings.all.items[0].kind, MG_FINDING_MISMATCH);
}

TEST(an_unknown_rank_is_not_called_missing)
{
    start_job(3);
    enter_all_but(1, barrier_op(WORLD, line(5)));
    build_forget(job, 1);
    assert_verdict("stall culprits= victims=0,2: MPI_Barrier #1 on MPI_COMM_WORLD does not finish, "
                   "and nothing is known of rank 1");
}

TEST(a_member_may_have_yet_to_make_the_communicator_or_have_lost_it)
{
    start_job(3);
    for (int32_t world_rank = 0; world_rank < 2; world_rank++) {
        build_join(job, world_rank, ROW, MEMBERS(0, 1, 2));
        build_enter(job, world_rank, barrier_op(ROW, line(5)));
    }
    build_enter(job, 2, barrier_op(WORLD, line(6)));
    assert_verdict("deadlock culprits=2 ");
    build_rank(job, 2)->gaps = MG_GAP_COMMS;
    assert_verdict("stall culprits= ");
}

TEST(a_member_that_has_freed_the_communicator_will_never_come)
{
    start_job(3);
    build_comm(job, ROW, MG_COMM_INTRA, "row", MEMBERS(0, 1, 2));
    enter_all_but(2, barrier_op(ROW, line(5)));
    build_rank_comm(job, 2, ROW)->flags = MG_COMM_FREED;
    assert_verdict("deadlock culprits=2 victims=0-1: rank 2 is missing from MPI_Barrier #1");
    assert_verdict("rank 2 has already freed communicator \"row\"");
    assert_int_equal(findings.all.count, 1);
}

TEST(members_are_known_from_their_own_claims)
{
    start_job(4);
    build_comm(job, ROW, MG_COMM_INTRA, "row", MEMBERS(3, 0, 2));
    for (int32_t world_rank = 0; world_rank < 4; world_rank++)
        if (world_rank != 1)
            build_rank_comm(job, world_rank, ROW)->members.count = 0;
    build_enter(job, 0, bcast_op(ROW, 2, line(5)));
    assert_verdict("stall culprits=2 victims=0:");
}

TEST(finalize_is_no_proof_while_its_callbacks_run_or_with_sessions)
{
    start_job(3);
    job->timeout_ms = MG_TIMEOUT_OFF;
    enter_all_but(0, barrier_op(WORLD, line(5)));
    build_finalize(job, 0, line(9));
    assert_verdict("deadlock culprits=0 victims=1-2:");
    build_rank(job, 0)->uses_sessions = true;
    assert_healthy();
    build_rank(job, 0)->uses_sessions = false;
    build_rank(job, 0)->phase = MG_PHASE_FINALIZE_CALLBACKS;
    assert_healthy();
}

TEST(waiting_in_finalize_for_ranks_that_communicate_is_no_stall)
{
    start_job(3);
    build_finalize(job, 0, line(9));
    build_still(job, 1, 10);
    assert_healthy();
    build_finalize(job, 1, line(9));
    build_still(job, 1, BUILD_STILL_MS);
    assert_verdict("stall culprits=2 victims=0-1: rank 2 is missing from MPI_Finalize");
    build_finalize(job, 2, line(9));
    assert_verdict("stall culprits= victims=0-2: all ranks have entered MPI_Finalize");
}

TEST(mpi_init_gets_five_minutes_unless_the_late_rank_is_known)
{
    start_job(3);
    job->timeout_ms = 2000;
    enter_all_but(2, plain_op(MG_CALL_Init, MG_OP_INIT, line(2)));
    build_rank(job, 2)->phase = MG_PHASE_BEFORE_INIT;
    build_still(job, 0, 299 * 1000);
    assert_verdict("stall culprits=2 victims=0-1: rank 2 has not called MPI_Init");
    build_forget(job, 2);
    assert_healthy();
    build_still(job, 0, 301 * 1000);
    assert_verdict("stall culprits= victims=0-1: ");
}

TEST(a_call_that_is_not_described_is_a_stall_once_nothing_moves)
{
    start_job(2);
    build_enter(job, 0, plain_op(MG_CALL_File_write_at, MG_OP_OTHER, line(5)));
    assert_verdict("stall culprits= victims=0: rank 0 has not returned from MPI_File_write_at");
    build_still(job, 1, 10);
    assert_healthy();
    build_still(job, 1, BUILD_STILL_MS);
    build_enter(job, 1, barrier_op(WORLD, line(6)));
    assert_verdict("stall culprits=0 victims=1: rank 0 is missing from MPI_Barrier #1 on "
                   "MPI_COMM_WORLD: it is busy in MPI_File_write_at");
}

static void shift_rank_1(int32_t step_of_fault, bool skips)
{
    for (int32_t step = 0; step < 100; step++) {
        for (int32_t world_rank = 0; step == step_of_fault && world_rank < 3; world_rank++)
            if ((world_rank == 1) != skips)
                build_call(job, world_rank, allreduce_op(WORLD, line(7)));
        call_all(allreduce_op(WORLD, line(8)));
    }
    for (int32_t world_rank = 0; world_rank < 3; world_rank++) {
        if ((world_rank == 1) == skips)
            build_finalize(job, world_rank, line(9));
        else
            build_rank(job, world_rank)->threads.items[0].activity = MG_ACTIVITY_IN_CALL;
    }
}

TEST(an_extra_or_skipped_call_is_placed_however_long_ago)
{
    for (int32_t step = 4; step < 100; step += 90) {
        start_job(3);
        shift_rank_1(step, false);
        assert_verdict("deadlock culprits=1 victims=0,2: only rank 1 calls MPI_Allreduce #101");
        assert_verdict(step == 4 ? "rank 1 first differed in MPI_Allreduce #5 at app.c:7"
                                 : "rank 1 first differed in MPI_Allreduce #95 at app.c:7");
    }
    start_job(3);
    shift_rank_1(4, true);
    assert_verdict("deadlock culprits=1 victims=0,2: rank 1 is missing from MPI_Allreduce #101");
    assert_verdict("ranks 0,2 first differed in MPI_Allreduce #5 at app.c:7");
}

TEST(a_root_that_always_calls_from_its_own_line_is_no_clue)
{
    start_job(3);
    for (int32_t world_rank = 0; world_rank < 9; world_rank++)
        build_call(job, world_rank % 3, bcast_op(WORLD, 0, line(world_rank % 3 ? 5 : 4)));
    enter_all_but(0, barrier_op(WORLD, line(6)));
    build_finalize(job, 0, line(9));
    assert_verdict("last call made by all: MPI_Bcast #3");
}

/* MPI may pair rank 0's second call with the others' first, and the job then goes on. */
TEST(shifted_calls_are_no_deadlock_while_a_member_can_still_come)
{
    start_job(3);
    job->timeout_ms = MG_TIMEOUT_OFF;
    build_call(job, 0, bcast_op(WORLD, 0, line(4)));
    enter_all_but(2, allreduce_op(WORLD, line(5)));
    assert_verdict("mismatch ");
    assert_int_equal(findings.all.count, 1);
}

TEST(ranks_without_their_history_vote_by_their_digest)
{
    start_job(6);
    for (int32_t world_rank = 0; world_rank < 6; world_rank++) {
        build_call(job, world_rank, bcast_op(WORLD, world_rank >= 4, line(4)));
        build_enter(job, world_rank, barrier_op(WORLD, line(5)));
        if (world_rank % 4)
            build_rank(job, world_rank)->threads.items[0].recent.count = 0;
    }
    assert_verdict("culprits=4-5 victims=0-3: ranks 4-5 pass root 1");
}

TEST(a_job_that_was_killed_is_judged_as_last_seen)
{
    start_job(3);
    enter_all_but(2, allreduce_op(WORLD, line(12)));
    build_finalize(job, 2, line(24));
    MG_EACH (rank, job->ranks) {
        rank->life = MG_LIFE_GONE;
        rank->steady = false;
    }
    assert_healthy();
    mg_hang_find(job, &(struct mg_hang_query){ MG_TIMEOUT_OFF, .as_last_seen = true }, &findings);
    assert_int_equal(findings.all.count, 1);
    assert_int_equal(findings.all.items[0].kind, MG_FINDING_DEADLOCK);
}

TEST(the_description_has_groups_edges_and_histories)
{
    start_job(4);
    call_all(barrier_op(WORLD, line(24)));
    enter_all_but(2, allreduce_op(WORLD, line(12)));
    build_enter(job, 2, barrier_op(WORLD, line(24)));
    verdict();
    assert_int_equal(findings.groups.count, 2);
    assert_true(findings.groups.items[0].culprit && !findings.groups.items[1].culprit);
    assert_int_equal(findings.edges.count, 2);
    assert_int_equal(findings.edges.items[0].from, 1);
    assert_int_equal(findings.edges.items[0].to, 0);
    assert_string_equal(findings.edges.items[0].reason, "MPI_Allreduce #2 on MPI_COMM_WORLD");
    assert_int_equal(findings.histories.count, 2);
    MG_EACH (history, findings.histories) {
        assert_int_equal(history->calls.count, 2);
        assert_true(!history->calls.items[0].diverges && history->calls.items[1].diverges);
    }
}

TEST(a_healthy_job_is_described_with_who_holds_the_others_up)
{
    start_job(3);
    enter_all_but(1, barrier_op(WORLD, line(5)));
    build_still(job, 1, 10);
    assert_healthy();
    assert_true(findings.groups.items[0].culprit);
    assert_string_equal(mg_rankset_format(&findings.arena, &findings.groups.items[0].site.ranks),
                        "1");
}

/* Indices of 8 and 16 bits would both wrap. */
TEST(ranks_past_65536_are_named)
{
    start_job(70000);
    enter_all_but(66000, allreduce_op(WORLD, line(12)));
    assert_verdict("stall culprits=66000 victims=0-65999,66001-69999: rank 66000 is missing");

    start_job(70000);
    for (int32_t world_rank = 0; world_rank < 70000; world_rank++)
        build_enter(job, world_rank,
                    recv_op(WORLD, world_rank < 69999 ? world_rank + 1 : 65537, 0, 0));
    assert_verdict("deadlock culprits=65537-69999 victims=0-65536:");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(a_job_in_which_nobody_waits_is_not_hung),
        HANG_TEST(a_rank_outside_mpi_causes_a_stall_only_after_the_timeout),
        HANG_TEST(ranks_that_got_stuck_a_moment_apart_are_named_together),
        HANG_TEST(a_late_arrival_is_a_victim_too),
        HANG_TEST(a_rank_that_makes_progress_does_not_hide_one_that_is_stuck),
        HANG_TEST(a_skipped_collective_is_proven_only_among_steady_ranks),
        HANG_TEST(a_tie_names_both_sides),
        HANG_TEST(a_rank_that_has_only_just_arrived_votes_like_the_others),
        HANG_TEST(a_vote_is_open_while_the_ranks_on_their_way_could_change_it),
        HANG_TEST(a_rank_that_the_deadlock_holds_elsewhere_will_never_vote),
        HANG_TEST(a_row_outvotes_the_ranks_that_do_not_belong_to_it),
        HANG_TEST(a_rank_that_is_missing_because_it_waits_is_a_victim),
        HANG_TEST(a_symmetric_cycle_of_collectives_blames_all_its_members),
        HANG_TEST(a_call_that_some_have_passed_comes_before_the_one_that_they_wait_in),
        HANG_TEST(a_broadcast_needs_only_its_root),
        HANG_TEST(a_loose_collective_is_released_by_any_member_that_can_go_on),
        HANG_TEST(a_neighbourhood_collective_waits_only_for_neighbours),
        HANG_TEST(on_an_intercommunicator_a_rank_needs_the_other_side),
        HANG_TEST(matching_calls_that_never_return_blame_no_rank),
        HANG_TEST(different_sizes_explain_a_call_that_never_returns),
        HANG_TEST(an_unknown_rank_is_not_called_missing),
        HANG_TEST(a_member_may_have_yet_to_make_the_communicator_or_have_lost_it),
        HANG_TEST(a_member_that_has_freed_the_communicator_will_never_come),
        HANG_TEST(members_are_known_from_their_own_claims),
        HANG_TEST(finalize_is_no_proof_while_its_callbacks_run_or_with_sessions),
        HANG_TEST(waiting_in_finalize_for_ranks_that_communicate_is_no_stall),
        HANG_TEST(mpi_init_gets_five_minutes_unless_the_late_rank_is_known),
        HANG_TEST(a_call_that_is_not_described_is_a_stall_once_nothing_moves),
        HANG_TEST(an_extra_or_skipped_call_is_placed_however_long_ago),
        HANG_TEST(a_root_that_always_calls_from_its_own_line_is_no_clue),
        HANG_TEST(shifted_calls_are_no_deadlock_while_a_member_can_still_come),
        HANG_TEST(ranks_without_their_history_vote_by_their_digest),
        HANG_TEST(a_job_that_was_killed_is_judged_as_last_seen),
        HANG_TEST(the_description_has_groups_edges_and_histories),
        HANG_TEST(a_healthy_job_is_described_with_who_holds_the_others_up),
        HANG_TEST(ranks_past_65536_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
