/* Judges from samples whether a thread is moving, waiting or polling. Pure; monitor or offline.

   A thread that stands still in a call may only be short of a processor. It counts as free to run
   if it has had processor time, or is asleep. A miss is a test or probe that finds nothing. A
   thread that keeps missing may be waiting, or may be testing now and then as it computes. The
   processor time between two misses tells which. */
#include "sampler/motion.h"

enum {
    FIRST_MEASUREMENT_MS = 400,
    EARLY_INTERVAL_MS = 400,
    LATE_INTERVAL_MS = 1000,
    EARLY_SPAN_MS = 2500,

    /* Either is enough for MPI to poll its network many times. A thread that yields gets short time
       slices. */
    ENOUGH_RUN_NS = 2000000,
    ENOUGH_SLICES = 8,

    SLEEP_TO_WORK = 4,
};

bool mg_motion_is_due(const struct mg_motion *motion, uint64_t polls, uint64_t now_ms)
{
    uint64_t still_ms = now_ms - motion->since_ms;
    if (!mg_motion_is_waiting(motion) && polls == motion->polls)
        return false;
    if (!motion->measured_ms)
        return still_ms >= FIRST_MEASUREMENT_MS;
    return now_ms - motion->measured_ms >=
           (still_ms < EARLY_SPAN_MS ? EARLY_INTERVAL_MS : LATE_INTERVAL_MS);
}

bool mg_motion_has_run(const struct mg_motion *motion, const struct mg_schedstat *schedstat)
{
    return schedstat->run_ns - motion->schedstat.run_ns >= ENOUGH_RUN_NS ||
           schedstat->slices - motion->schedstat.slices >= ENOUGH_SLICES;
}

static bool did_little_else(const struct mg_motion *motion, uint64_t misses,
                            const struct mg_schedstat *schedstat, uint64_t elapsed_ms)
{
    uint64_t run_ns = schedstat->run_ns - motion->schedstat_at_miss.run_ns;
    uint64_t awake_ns = run_ns + schedstat->queued_ns - motion->schedstat_at_miss.queued_ns;
    return run_ns / misses <= MG_IDLE_MISS_NS ||
           awake_ns + SLEEP_TO_WORK * run_ns <= elapsed_ms * 1000000;
}

static void note_misses(struct mg_motion *motion, uint64_t polls,
                        const struct mg_schedstat *schedstat, uint64_t now_ms)
{
    motion->polls = polls;
    motion->missed_ms = now_ms;
    motion->schedstat_at_miss = *schedstat;
}

void mg_motion_measure(struct mg_motion *motion, uint64_t polls,
                       const struct mg_schedstat *schedstat, bool asleep, uint64_t now_ms)
{
    if (!motion->measured_ms) {
        note_misses(motion, polls, schedstat, now_ms);
    } else {
        motion->free_to_run = asleep || mg_motion_has_run(motion, schedstat);
        if (polls != motion->polls) {
            motion->miss_gap_ms = now_ms - motion->missed_ms;
            if (!did_little_else(motion, polls - motion->polls, schedstat, motion->miss_gap_ms))
                motion->idle_intervals = 0;
            else if (motion->idle_intervals < 2)
                motion->idle_intervals++;
            note_misses(motion, polls, schedstat, now_ms);
        }
        motion->polling = !mg_motion_in_call(motion) && motion->idle_intervals >= 2 &&
                          now_ms - motion->missed_ms <= 2 * motion->miss_gap_ms;
    }
    motion->measured_ms = now_ms;
    motion->schedstat = *schedstat;
}

void mg_motion_interrupt(struct mg_motion *motion, uint64_t pause_ms, uint64_t now_ms)
{
    motion->since_ms = now_ms - motion->since_ms > pause_ms ? motion->since_ms + pause_ms : now_ms;
    motion->measured_ms = 0;
    motion->free_to_run = false;
}
