/* Judges from samples whether a thread is moving, waiting or polling. Pure; monitor or offline. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A rank must stand still for this long before it can take part in a proof. */
enum { MG_STEADY_MS = 1000 };

/* A thread that uses no more processor time for each miss does little else. A miss itself takes
   from 20 ns to a few microseconds. */
enum { MG_IDLE_MISS_NS = 20000 };

/* The three figures of /proc/<pid>/task/<tid>/schedstat. */
struct mg_schedstat {
    uint64_t run_ns, queued_ns, slices;
};

/* Times are on the job's clock, which leaves out suspensions. Plain data. */
struct mg_motion {
    uint64_t progress, calls;
    uint64_t since_ms; /* when that progress was first seen */

    uint64_t measured_ms; /* 0: not yet */
    struct mg_schedstat schedstat;

    /* As at the latest measurement that found new misses. */
    uint64_t polls, missed_ms, miss_gap_ms;
    struct mg_schedstat schedstat_at_miss;
    uint8_t idle_intervals; /* such measurements in a row with little work between the misses */

    uint8_t polling;
    uint8_t free_to_run; /* in the latest interval */
    uint8_t alarm;       /* for monitor/main.c: how long a wait it has acted on */
    uint32_t tid;

    uint64_t tool_sought_ms; /* see in_tool.c */
    uint16_t tool_call;      /* in which another tool holds it, or 0 */
};

static inline bool mg_motion_in_call(const struct mg_motion *motion)
{
    return motion->progress & 1;
}

static inline bool mg_motion_is_waiting(const struct mg_motion *motion)
{
    return mg_motion_in_call(motion) || motion->polling || motion->tool_call;
}

/* Whether a thread that has not moved should be measured now. */
bool mg_motion_is_due(const struct mg_motion *motion, uint64_t polls, uint64_t now_ms);

/* Whether the scheduler's figures alone show that it could run since the last measurement. */
bool mg_motion_has_run(const struct mg_motion *motion, const struct mg_schedstat *schedstat);

/* `asleep` says that it waits for an event and not for a processor or a disk. */
void mg_motion_measure(struct mg_motion *motion, uint64_t polls,
                       const struct mg_schedstat *schedstat, bool asleep, uint64_t now_ms);

/* Forgets the evidence that it could run, and leaves `pause_ms` out of its wait. */
void mg_motion_interrupt(struct mg_motion *motion, uint64_t pause_ms, uint64_t now_ms);
