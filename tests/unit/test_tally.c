/* Adding up samples of a record. */
#include "record_builder.h"
#include "unit.h"

#include "calls/calls.h"
#include "sampler/watch.h"

#include <stdlib.h>

static struct mg_op receive(uint64_t offset, int32_t peer)
{
    struct mg_op op = mg_test_record_op(MG_OP_RECV, MG_CALL_Recv, offset);
    op.peer = peer;
    return op;
}

static void sample_call(struct mg_tally *tally, struct mg_record *record, struct mg_op op,
                        uint32_t weight_ms)
{
    mg_test_record_enter(record, op);
    mg_tally_sample(tally, record, false, 0, weight_ms);
    mg_test_record_leave(record);
}

static const struct mg_site_share *share_at(const struct mg_process *process, uint64_t offset)
{
    MG_EACH (share, process->shares)
        if (share->site == receive(offset, 0).site)
            return share;
    return NULL;
}

TEST(waiting_is_kept_by_site_and_by_whom_it_was_for)
{
    struct mg_record *record = mg_test_record_new(0, 4);
    struct mg_tally tally = { 0 };
    struct mg_arena arena = { 0 };
    struct mg_process process = { 0 };

    sample_call(&tally, record, receive(0x10, 2), 100);
    sample_call(&tally, record, receive(0x20, 1), 100);
    sample_call(&tally, record, receive(0x20, 3), 100);
    sample_call(&tally, record, mg_test_record_op(MG_OP_COLL_ALL, MG_CALL_Barrier, 0x30), 300);
    for (int i = 0; i < 4; i++)
        mg_tally_sample(&tally, record, false, 1, 100);
    sample_call(&tally, record, receive(0x10, 2), 0);
    mg_tally_capture(&tally, &arena, &process);

    assert_int_equal(process.pace->waited_ms, 600);
    assert_int_equal(process.pace->longest_pause_ms, 300);
    assert_memory_equal(process.pace->waiting, ((uint8_t[]){ 100, 0, MG_PACE_UNSEEN }), 3);
    assert_int_equal(share_at(&process, 0x10)->awaited, MG_AWAITED_PEER);
    assert_int_equal(share_at(&process, 0x10)->peer, 2);
    assert_int_equal(share_at(&process, 0x20)->awaited, MG_AWAITED_PARTNERS);
    assert_int_equal(share_at(&process, 0x30)->awaited, MG_AWAITED_MEMBERS);
    assert_int_equal(share_at(&process, 0x30)->waited_ms, 300);
    mg_arena_free(&arena);
    free(record);
}

TEST(a_site_that_dominates_late_finds_room_among_many)
{
    struct mg_record *record = mg_test_record_new(0, 4);
    struct mg_tally tally = { 0 };
    struct mg_arena arena = { 0 };
    struct mg_process process = { 0 };

    for (uint64_t i = 0; i < 1000; i++)
        sample_call(&tally, record, receive(0x100 + i % 16, 1), 10);
    for (uint64_t i = 0; i < 500; i++) {
        sample_call(&tally, record, receive(0x10, 1), 10);
        sample_call(&tally, record, receive(0x200 + i, 1), 10);
    }
    mg_tally_capture(&tally, &arena, &process);
    assert_in_range(share_at(&process, 0x10)->waited_ms, 4900, 5000);
    mg_arena_free(&arena);
    free(record);
}

static uint64_t waited_while_missing_ms(uint64_t misses_per_sample, uint64_t run_ns_per_sample)
{
    struct mg_record *record = mg_test_record_new(0, 2);
    struct mg_thread_record *thread = &record->threads[0];
    struct mg_tally tally = { 0 };

    thread->missed[0] = mg_test_record_op(MG_OP_PROBE, MG_CALL_Iprobe, 0x10);
    thread->missed[0].order = thread->progress;
    for (uint64_t i = 1; i <= 10; i++) {
        thread->polls += misses_per_sample;
        mg_tally_sample(&tally, record, false, 0, 100);
        mg_tally_judge_polling(&tally, i * run_ns_per_sample);
    }
    free(record);
    return tally.totals.waited_ms;
}

TEST(misses_are_waiting_only_with_little_work_between_them)
{
    assert_int_equal(waited_while_missing_ms(1000000, 100000000), 1000);
    assert_int_equal(waited_while_missing_ms(100, 1000000), 900);
    assert_int_equal(waited_while_missing_ms(100, 100000000), 0);
}

TEST(a_loop_begins_when_the_other_sites_have_gone)
{
    struct mg_record *record = mg_test_record_new(0, 4);
    struct mg_tally tally = { 0 };
    struct mg_arena arena = { 0 };
    struct mg_process process = { 0 };

    for (uint64_t i = 1; i <= 3000; i++) {
        sample_call(&tally, record, receive(0x10 + i % (i <= 1000 ? 5 : 3), 1), 1);
        if (i % 100 == 0)
            mg_tally_follow_loop(&tally, record);
    }
    mg_tally_capture(&tally, &arena, &process);
    assert_int_equal(process.pace->loop_calls, 2000);
    assert_true(share_at(&process, 0x12)->in_loop && !share_at(&process, 0x13)->in_loop);
    mg_arena_free(&arena);
    free(record);
}

TEST(the_intervals_span_a_long_run_and_are_finest_at_its_end)
{
    enum { HOUR_MS = 3600000 };
    static struct mg_job_info job_info;
    static struct mg_samples samples;
    struct mg_watched_process process = { .record = mg_test_record_new(0, 2), .samples = &samples };
    struct mg_watch watch = { .job_info = &job_info };
    const struct mg_pacer *pacer = &job_info.pacer;

    *MG_PUSH(&watch.arena, watch.processes) = &process;
    for (; job_info.clock_ms < 10 * HOUR_MS; job_info.clock_ms = pacer->due_ms) {
        if (job_info.clock_ms >= 9 * HOUR_MS && process.record->threads[0].progress % 2 == 0)
            mg_test_record_enter(process.record, receive(0x10, 1));
        mg_pacer_step(&watch);
    }

    uint64_t duration_ms = 0, waited_ms = 0;
    for (size_t i = 0; i < pacer->count; i++) {
        assert_int_equal(samples.tally.seen_ms[i], pacer->intervals[i].duration_ms);
        assert_in_range(pacer->intervals[i].duration_ms, 1, HOUR_MS);
        duration_ms += pacer->intervals[i].duration_ms;
        waited_ms += samples.tally.waited_ms[i];
    }
    assert_in_range(duration_ms, 10 * HOUR_MS - 200, 10 * HOUR_MS);
    assert_in_range(waited_ms, HOUR_MS - 400, HOUR_MS + 400);
    assert_in_range(pacer->intervals[pacer->count - 2].duration_ms, 1, 180000);
    mg_arena_free(&watch.arena);
    free(process.record);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waiting_is_kept_by_site_and_by_whom_it_was_for),
        cmocka_unit_test(a_site_that_dominates_late_finds_room_among_many),
        cmocka_unit_test(misses_are_waiting_only_with_little_work_between_them),
        cmocka_unit_test(a_loop_begins_when_the_other_sites_have_gone),
        cmocka_unit_test(the_intervals_span_a_long_run_and_are_finest_at_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
