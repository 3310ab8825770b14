/* Hangs on messages and locks: matching, wildcards, threads, and gaps in the record. */
#include "hang_check.h"

enum { HALO = 10, WINDOW, LARGE_BYTES = 4 << 20 };

static struct mg_op large_send(int32_t peer, int32_t tag)
{
    struct mg_op op = send_op(WORLD, peer, tag, line(19));

    op.bytes = LARGE_BYTES;
    return op;
}

static struct mg_request *post(int32_t world_rank, struct mg_op op)
{
    op.call |= MG_FORM_NONBLOCKING;
    return build_post(job, world_rank, op);
}

static void receive(int32_t world_rank, int32_t source, int32_t tag)
{
    build_enter(job, world_rank, recv_op(WORLD, source, tag, line(30)));
}

static void barrier(int32_t world_rank)
{
    build_enter(job, world_rank, barrier_op(WORLD, line(40)));
}

TEST(a_cycle_of_sends_gives_the_size_and_the_reason)
{
    start_job(3);
    for (int32_t world_rank = 0; world_rank < 3; world_rank++)
        build_enter(job, world_rank, large_send((world_rank + 1) % 3, 5));
    assert_verdict("deadlock culprits=0-2 victims=: ranks 0-2 wait in a cycle of sends");
    assert_verdict("4194304 bytes (4.0 MiB): this code works only while MPI buffers");
    assert_verdict("0 -> 1 -> 2 -> 0");
}

TEST(a_matched_large_transfer_is_at_work)
{
    start_job(2);
    for (int32_t world_rank = 0; world_rank < 2; world_rank++) {
        post(world_rank, recv_op(WORLD, !world_rank, 5, line(18)));
        build_enter(job, world_rank, large_send(!world_rank, 5));
    }
    assert_verdict("stall culprits= victims=0-1:");
    assert_verdict("has been matched, but does not finish: suspect the MPI library or the network");
}

TEST(a_matched_transfer_waits_for_a_peer_that_is_outside_mpi)
{
    start_job(2);
    post(1, recv_op(WORLD, 0, 5, line(18)));
    build_enter(job, 0, large_send(1, 5));
    assert_verdict("stall culprits=1 victims=0:");
}

TEST(only_the_message_whose_sender_has_gone_on_is_blamed)
{
    start_job(4);
    barrier(0);
    receive(1, 0, 7);
    receive(2, 1, 7);
    barrier(3);
    assert_verdict("deadlock culprits=0-1 victims=2-3: rank 1 waits for a message from rank 0 with "
                   "tag 7 on MPI_COMM_WORLD, but rank 0 is in MPI_Barrier #1");
}

TEST(near_misses_name_the_argument_that_differs)
{
    static const struct {
        int32_t sender, destination, tag;
        uint64_t comm_id;
        const char *says;
    } slips[] = {
        { 0, 2, 102, WORLD, "rank 0 sent tag 102; rank 2 waits for tag 101" },
        { 0, 2, 101, HALO, "on communicator \"halo\"; rank 2 waits for it on MPI_COMM_WORLD" },
        { 1, 2, 101, WORLD, "rank 1 sent tag 101; rank 2 waits for it from rank 0" },
        { 0, 1, 101, WORLD, "rank 0 sent tag 101 to rank 1, which has not received it" },
    };

    for (size_t i = 0; i < MG_LENGTH(slips); i++) {
        start_job(3);
        build_comm(job, HALO, MG_COMM_INTRA, "halo", MEMBERS(0, 1, 2));
        build_call(job, slips[i].sender,
                   send_op(slips[i].comm_id, slips[i].destination, slips[i].tag, line(13)));
        barrier(0);
        barrier(1);
        receive(2, 0, 101);
        assert_verdict(slips[i].says);
        assert_verdict("sent with MPI_Send at app.c:13");
    }
}

TEST(a_wildcard_is_released_by_any_member)
{
    start_job(3);
    receive(0, MG_PEER_ANY, 1);
    receive(1, 0, 1);
    assert_verdict("stall culprits=2 victims=0-1:");
    build_still(job, 2, 10);
    assert_healthy();
    build_still(job, 2, BUILD_STILL_MS);
    receive(2, 0, 1);
    assert_verdict("deadlock culprits=0 victims=1-2:");
}

TEST(a_wildcard_behind_a_cycle_is_a_victim)
{
    start_job(3);
    receive(0, MG_PEER_ANY, 1);
    receive(1, 2, 1);
    receive(2, 1, 1);
    assert_verdict("deadlock culprits=1-2 victims=0:");
}

TEST(waitall_needs_all_and_waitany_one)
{
    for (int any = 0; any < 2; any++) {
        start_job(3);
        post(0, recv_op(WORLD, 1, 0, line(11)));
        post(0, recv_op(WORLD, 2, 0, line(12)));
        build_wait(job, 0, any ? MG_OP_WAIT_ANY : MG_OP_WAIT_ALL, line(13));
        receive(1, 0, 0);
        assert_verdict(any ? "stall culprits=2 victims=0-1:" : "deadlock culprits=0-1 victims=:");
        assert_int_equal(findings.all.count, 1);
    }
}

TEST(receives_take_messages_in_the_order_of_posting)
{
    for (int awaited = 0; awaited < 2; awaited++) {
        start_job(2);
        build_call(job, 1, send_op(WORLD, 0, 0, line(10)));
        barrier(1);
        post(0, recv_op(WORLD, 1, 0, line(11)));
        post(0, recv_op(WORLD, 1, 0, line(12)));
        build_wait(job, 0, MG_OP_WAIT_ALL, line(13));
        build_rank(job, 0)->requests.items[!awaited].awaited_by = -1;
        assert_verdict(awaited ? "rank 0 posted MPI_Irecv at app.c:12" : "stall culprits= ");
    }
}

/* If the first wildcard took rank 1's message, the second has rank 2's. */
TEST(an_earlier_wildcard_leaves_the_matching_open)
{
    start_job(3);
    for (int32_t sender = 1; sender < 3; sender++) {
        build_call(job, sender, send_op(WORLD, 0, 0, line(10)));
        barrier(sender);
    }
    post(0, recv_op(WORLD, MG_PEER_ANY, 0, line(11)));
    post(0, recv_op(WORLD, 1, 0, line(12)));
    receive(0, MG_PEER_ANY, 0);
    assert_verdict("stall ");
}

TEST(an_unmatched_send_in_waitall_may_have_been_buffered)
{
    start_job(3);
    post(0, large_send(1, 0));
    post(0, large_send(2, 0));
    post(2, recv_op(WORLD, 0, 0, line(12)));
    build_wait(job, 0, MG_OP_WAIT_ALL, line(13));
    barrier(1);
    barrier(2);
    assert_verdict("stall culprits=0-1 victims=2:");
    build_rank(job, 0)->requests.items[1].op.flags |= MG_OP_COMPLETE;
    assert_verdict("deadlock culprits=0-1 victims=2:");
}

TEST(a_tiny_send_is_not_blamed_for_a_receive_that_the_network_has_lost)
{
    start_job(3);
    build_call(job, 2, send_op(WORLD, 0, 0, line(10)));
    build_enter(job, 0, send_op(WORLD, 1, 0, line(11)));
    build_second(job, 0, recv_op(WORLD, 2, 0, line(11)));
    barrier(1);
    barrier(2);
    assert_verdict("stall culprits= ");
}

static void start_pair_of_receives(void)
{
    start_job(2);
    post(0, recv_op(WORLD, 1, 0, line(11)));
    build_wait(job, 0, MG_OP_WAIT_ANY, line(12));
    receive(1, 0, 0);
    assert_verdict("deadlock culprits=0-1 ");
}

TEST(whatever_might_end_a_wait_turns_the_proof_into_a_stall)
{
    start_pair_of_receives();
    build_rank(job, 0)->requests.items[0].op.flags |= MG_OP_CANCELLING;
    assert_verdict("stall culprits=0-1 ");

    start_pair_of_receives();
    build_rank(job, 0)->threads.items[0].call.flags |= MG_OP_UNKNOWN_REQUEST;
    assert_verdict("stall culprits=0-1 ");

    start_pair_of_receives();
    build_rank(job, 1)->thread_level = MG_THREAD_MULTIPLE;
    assert_verdict("not proven: another thread of rank 1 could still call MPI");

    start_pair_of_receives();
    build_rank_comm(job, 1, WORLD)->flags |= MG_COMM_UNCOUNTED;
    assert_verdict("stall culprits=0-1 ");

    static const uint32_t gaps[] = { MG_GAP_THREADS, MG_GAP_CALLS, MG_GAP_DAMAGED };
    for (size_t i = 0; i < MG_LENGTH(gaps); i++) {
        start_pair_of_receives();
        build_rank(job, 1)->gaps = gaps[i];
        assert_verdict("not proven: the record of rank 1 is incomplete");
    }
}

TEST(a_send_may_match_a_request_that_found_no_slot)
{
    start_job(2);
    build_enter(job, 0, large_send(1, 0));
    barrier(1);
    assert_verdict("deadlock culprits=0-1 ");
    build_rank(job, 1)->gaps = MG_GAP_REQUESTS;
    assert_verdict("stall culprits=0-1 ");
}

TEST(lumped_tags_prove_only_that_nothing_is_outstanding)
{
    start_job(2);
    build_rank(job, 0)->gaps = MG_GAP_CHANNELS;
    build_call(job, 0, send_op(WORLD, 1, 5, line(10)));
    build_call(job, 1, recv_op(WORLD, 0, 5, line(11)));
    receive(1, 0, 6);
    barrier(0);
    assert_verdict("deadlock culprits=0-1 ");
    build_rank(job, 0)->channels.items[0].count++;
    assert_verdict("stall culprits=0-1 ");
}

TEST(a_finalizing_peer_is_proof_even_with_threads)
{
    start_job(2);
    MG_EACH (rank, job->ranks)
        rank->thread_level = MG_THREAD_MULTIPLE;
    receive(0, 1, 0);
    build_finalize(job, 1, line(50));
    assert_verdict("deadlock culprits=0-1 ");
}

TEST(an_idle_thread_does_not_speak_for_an_absent_rank)
{
    start_job(2);
    build_enter(job, 0, recv_op(WORLD, 1, 5, line(3)));
    build_rank(job, 1)->thread_level = MG_THREAD_MULTIPLE;
    build_thread(job, 1)->still_ms = BUILD_STILL_MS / 2;
    build_call(job, 1, send_op(WORLD, 0, 4, line(7)));
    assert_verdict("rank 1's last recorded call: MPI_Send at app.c:7");

    build_poll(job, 1, plain_op(MG_CALL_Testall, MG_OP_WAIT_ALL, line(8)));
    build_rank(job, 1)->threads.items[1].missed.items[0].flags = MG_OP_UNKNOWN_REQUEST;
    assert_verdict(": rank 1 is busy in MPI_Testall, while rank 0 waits");
}

TEST(polling_is_waiting_but_never_proof)
{
    struct mg_op probe = recv_op(WORLD, 1, 8, 0);

    start_job(3);
    probe.call = MG_CALL_Iprobe;
    probe.kind = MG_OP_PROBE;
    build_poll(job, 0, probe);
    build_still(job, 1, 10);
    assert_healthy();
    build_still(job, 1, BUILD_STILL_MS);
    barrier(1);
    barrier(2);
    assert_verdict("stall culprits=0-1 victims=2: rank 0 polls for a message from rank 1");
}

TEST(what_follows_from_a_deadlock_is_no_stall_of_its_own)
{
    start_job(5);
    receive(0, 1, 0);
    receive(1, 0, 0);
    post(2, recv_op(WORLD, 0, 0, line(11)));
    build_poll(job, 2, plain_op(MG_CALL_Test, MG_OP_WAIT_ALL, line(12)));
    barrier(3);
    assert_verdict("deadlock culprits=0-1 victims=2-3:");
    assert_int_equal(findings.all.count, 1);
}

TEST(independent_hangs_are_all_named)
{
    start_job(14);
    for (int32_t world_rank = 0; world_rank < 13; world_rank++)
        receive(world_rank, world_rank ^ 1, 0);
    assert_verdict("deadlock culprits=0-11 victims=: ranks 0-1 wait");
    assert_verdict("also, ranks 2-3 wait");
    assert_verdict("and 2 more");
    assert_verdict("stall culprits=13 victims=12:");
}

TEST(a_rank_can_wait_for_itself)
{
    start_job(1);
    receive(0, 0, 3);
    assert_verdict("deadlock culprits=0 victims=: rank 0 waits for a message from rank 0");
}

TEST(peers_are_translated_to_world_ranks)
{
    start_job(4);
    build_intercomm(job, HALO, MEMBERS(2, 0), MEMBERS(3, 1));
    build_enter(job, 0, recv_op(HALO, 0, 0, line(11)));
    build_enter(job, 3, recv_op(HALO, 1, 0, line(11)));
    assert_verdict("deadlock culprits=0,3 victims=:");
}

static struct mg_op lock_op(int32_t target, unsigned flags)
{
    struct mg_op op = plain_op(MG_CALL_Win_lock, MG_OP_LOCK, line(7));

    op.comm_id = WINDOW;
    op.peer = target;
    op.flags = (uint16_t)flags;
    return op;
}

TEST(a_lock_names_its_holder_only_if_the_two_conflict)
{
    static const struct {
        int32_t held_target, wanted_target;
        unsigned held, wanted;
        const char *says;
    } locks[] = {
        { 0, 0, MG_OP_EXCLUSIVE | MG_OP_ACQUIRED, 0, "deadlock culprits=1-2 victims=0:" },
        { 0, MG_PEER_ANY, MG_OP_EXCLUSIVE | MG_OP_ACQUIRED, 0, "deadlock culprits=1-2" },
        { MG_PEER_ANY, 0, MG_OP_ACQUIRED, MG_OP_EXCLUSIVE, "rank 1 holds a lock" },
        { 0, 0, MG_OP_EXCLUSIVE, MG_OP_EXCLUSIVE, "stall culprits=1-2" },
        { 0, 0, MG_OP_ACQUIRED, 0, "stall culprits=2 " },
        { 1, 0, MG_OP_EXCLUSIVE | MG_OP_ACQUIRED, MG_OP_EXCLUSIVE, "stall culprits=2 " },
    };

    for (size_t i = 0; i < MG_LENGTH(locks); i++) {
        start_job(3);
        build_comm(job, WINDOW, MG_COMM_WINDOW, "", MEMBERS(0, 1, 2));
        build_post(job, 1, lock_op(locks[i].held_target, locks[i].held));
        barrier(0);
        barrier(1);
        build_enter(job, 2, lock_op(locks[i].wanted_target, locks[i].wanted));
        assert_verdict(locks[i].says);
    }
}

TEST(the_queues_show_pending_and_unreceived_messages)
{
    start_job(2);
    for (int i = 0; i < 3; i++)
        build_call(job, 0, send_op(WORLD, 1, 102, line(13)));
    build_enter(job, 0, large_send(1, 103));
    receive(1, 0, 101);
    verdict();
    assert_int_equal(findings.messages.count, 3);
    const struct mg_message *rows = findings.messages.items;
    assert_true(rows[0].state == MG_MESSAGE_PENDING_SEND && rows[0].bytes == LARGE_BYTES);
    assert_true(rows[1].state == MG_MESSAGE_PENDING_RECV && rows[1].tag == 101);
    assert_true(rows[2].state == MG_MESSAGE_UNRECEIVED && rows[2].count == 3);
    assert_true(rows[2].world_rank == 0 && rows[2].peer_world_rank == 1);
    assert_int_equal(rows[2].location, line(13));
    assert_string_equal(rows[2].comm, "MPI_COMM_WORLD");
}

TEST(long_queues_are_cut_short_and_say_so)
{
    start_job(2);
    for (int32_t tag = 0; tag < MG_RECORD_REQUESTS; tag++) {
        post(0, recv_op(WORLD, 1, tag, line(11)));
        if (tag != 1500)
            build_call(job, 1, send_op(WORLD, 0, tag, line(10)));
    }
    build_wait(job, 0, MG_OP_WAIT_ALL, line(12));
    barrier(1);
    assert_verdict(
        "deadlock culprits=0-1 victims=: rank 0 waits for a message from rank 1 with tag 1500");
    assert_in_range(findings.messages.count, 1, 256);
    assert_int_equal(findings.messages.items[0].tag, 1500);
    assert_contains(findings.unknowns.items[0], "longer than shown");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(a_cycle_of_sends_gives_the_size_and_the_reason),
        HANG_TEST(a_matched_large_transfer_is_at_work),
        HANG_TEST(a_matched_transfer_waits_for_a_peer_that_is_outside_mpi),
        HANG_TEST(only_the_message_whose_sender_has_gone_on_is_blamed),
        HANG_TEST(near_misses_name_the_argument_that_differs),
        HANG_TEST(a_wildcard_is_released_by_any_member),
        HANG_TEST(a_wildcard_behind_a_cycle_is_a_victim),
        HANG_TEST(waitall_needs_all_and_waitany_one),
        HANG_TEST(receives_take_messages_in_the_order_of_posting),
        HANG_TEST(an_earlier_wildcard_leaves_the_matching_open),
        HANG_TEST(an_unmatched_send_in_waitall_may_have_been_buffered),
        HANG_TEST(a_tiny_send_is_not_blamed_for_a_receive_that_the_network_has_lost),
        HANG_TEST(whatever_might_end_a_wait_turns_the_proof_into_a_stall),
        HANG_TEST(a_send_may_match_a_request_that_found_no_slot),
        HANG_TEST(lumped_tags_prove_only_that_nothing_is_outstanding),
        HANG_TEST(a_finalizing_peer_is_proof_even_with_threads),
        HANG_TEST(an_idle_thread_does_not_speak_for_an_absent_rank),
        HANG_TEST(polling_is_waiting_but_never_proof),
        HANG_TEST(what_follows_from_a_deadlock_is_no_stall_of_its_own),
        HANG_TEST(independent_hangs_are_all_named),
        HANG_TEST(a_rank_can_wait_for_itself),
        HANG_TEST(peers_are_translated_to_world_ranks),
        HANG_TEST(a_lock_names_its_holder_only_if_the_two_conflict),
        HANG_TEST(the_queues_show_pending_and_unreceived_messages),
        HANG_TEST(long_queues_are_cut_short_and_say_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
