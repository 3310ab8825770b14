/* When a thread counts as free to run, and when as polling. */
#include "unit.h"

#include "sampler/motion.h"

enum { STEP_MS = 250, MS = 1000000 };

/* What a thread does in each step of the monitor's. */
struct habit {
    uint64_t misses, run_ns, queued_ns, slices;
    bool asleep;
};

struct subject {
    struct mg_motion motion;
    struct mg_schedstat schedstat;
    uint64_t polls, now_ms;
};

static void live(struct subject *subject, struct habit habit, uint64_t duration_ms)
{
    for (; duration_ms >= STEP_MS; duration_ms -= STEP_MS) {
        subject->now_ms += STEP_MS;
        subject->polls += habit.misses;
        subject->schedstat.run_ns += habit.run_ns;
        subject->schedstat.queued_ns += habit.queued_ns;
        subject->schedstat.slices += habit.slices;
        if (mg_motion_is_due(&subject->motion, subject->polls, subject->now_ms))
            mg_motion_measure(&subject->motion, subject->polls, &subject->schedstat, habit.asleep,
                              subject->now_ms);
    }
}

static struct mg_motion after(uint64_t progress, struct habit habit, uint64_t duration_ms)
{
    struct subject subject = { .motion.progress = progress };
    live(&subject, habit, duration_ms);
    return subject.motion;
}

static const struct habit spinning = { .run_ns = 250 * MS, .slices = 1 };
static const struct habit starved = { .queued_ns = 250 * MS };
static const struct habit probing = { .misses = 1000000, .run_ns = 250 * MS };

TEST(a_thread_in_a_call_is_free_once_it_has_run_or_slept)
{
    assert_true(after(1, spinning, MG_STEADY_MS).free_to_run);
    assert_true(
        after(1, (struct habit){ .run_ns = 100000, .slices = 20 }, MG_STEADY_MS).free_to_run);
    assert_true(after(1, (struct habit){ .asleep = true }, MG_STEADY_MS).free_to_run);
    assert_false(after(1, spinning, 500).free_to_run);
    assert_false(after(1, starved, 60000).free_to_run);
}

TEST(the_evidence_lapses)
{
    struct subject subject = { .motion.progress = 1 };
    live(&subject, spinning, 2000);
    live(&subject, starved, 2000);
    assert_false(subject.motion.free_to_run);
    live(&subject, spinning, 1000);
    assert_true(subject.motion.free_to_run);

    mg_motion_interrupt(&subject.motion, 3000, subject.now_ms);
    assert_false(subject.motion.free_to_run);
    assert_int_equal(subject.now_ms - subject.motion.since_ms, 2000);
    mg_motion_interrupt(&subject.motion, 3000, subject.now_ms);
    assert_int_equal(subject.motion.since_ms, subject.now_ms);
}

TEST(a_computing_thread_is_never_measured)
{
    assert_int_equal(after(2, spinning, 60000).measured_ms, 0);
}

TEST(misses_are_polling_only_with_little_work_between_them)
{
    assert_true(after(2, probing, 2000).polling);
    assert_true(
        after(2, (struct habit){ .misses = 5000, .run_ns = 5 * MS, .queued_ns = 245 * MS }, 2000)
            .polling);
    assert_true(after(2, (struct habit){ .misses = 25, .run_ns = 2 * MS }, 2000).polling);
    assert_false(after(2, (struct habit){ .misses = 2500, .run_ns = 250 * MS }, 9000).polling);
    assert_false(
        after(2, (struct habit){ .misses = 5, .run_ns = 5 * MS, .queued_ns = 245 * MS }, 9000)
            .polling);
}

TEST(polling_ends_when_the_misses_do)
{
    struct subject subject = { 0 };
    live(&subject, probing, 2000);
    live(&subject, spinning, 3000);
    assert_false(subject.motion.polling);
}

TEST(one_miss_before_a_long_sleep_is_not_polling)
{
    struct subject subject = { 0 };
    live(&subject, (struct habit){ .misses = 1 }, STEP_MS);
    for (int step = 0; step < 100; step++) {
        live(&subject, (struct habit){ .asleep = true }, STEP_MS);
        assert_false(subject.motion.polling);
    }
}

TEST(a_probe_every_few_seconds_stays_polling_in_between)
{
    struct subject subject = { 0 };
    for (int round = 0; round < 6; round++) {
        live(&subject, (struct habit){ .misses = 1, .run_ns = 50000 }, STEP_MS);
        live(&subject, (struct habit){ .asleep = true }, 5000);
        assert_int_equal(subject.motion.polling, round >= 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_in_a_call_is_free_once_it_has_run_or_slept),
        cmocka_unit_test(the_evidence_lapses),
        cmocka_unit_test(a_computing_thread_is_never_measured),
        cmocka_unit_test(misses_are_polling_only_with_little_work_between_them),
        cmocka_unit_test(polling_ends_when_the_misses_do),
        cmocka_unit_test(one_miss_before_a_long_sleep_is_not_polling),
        cmocka_unit_test(a_probe_every_few_seconds_stays_polling_in_between),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
