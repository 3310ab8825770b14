/* How long a job usually pauses, and so which wait is far too long. Monitor or offline.

   The measure is the longest pause from which any rank has gone on. So a job that has once stopped
   for a checkpoint is allowed the next one. */
#include "pace/rhythm.h"

#include "base/clock.h"
#include "base/options.h"
#include "base/units.h"

#include <inttypes.h>

enum {
    LEAST_CALLS = 50, /* a job that has made fewer has shown no rhythm yet */
    LEAST_AUTO_MS = 10000,
    LEAST_FINAL_MS = 5000,

    /* Short pauses vary more than long ones. */
    SHORT_PAUSE_FACTOR = 4,
    LONG_PAUSE_FACTOR = 2,
};

void mg_rhythm_add(struct mg_rhythm *rhythm, uint64_t calls, uint64_t longest_pause_ms)
{
    rhythm->calls = mg_clamp(calls, rhythm->calls, UINT64_MAX);
    rhythm->longest_pause_ms = mg_clamp(longest_pause_ms, rhythm->longest_pause_ms, UINT64_MAX);
}

static uint64_t limit_ms(struct mg_rhythm rhythm, uint64_t least_ms)
{
    uint64_t pause_ms = mg_clamp(rhythm.longest_pause_ms, 0, UINT64_MAX / 8);
    uint64_t short_limit_ms =
        rhythm.calls < LEAST_CALLS
            ? MG_TIMEOUT_DEFAULT_MS
            : mg_clamp(SHORT_PAUSE_FACTOR * pause_ms, least_ms, MG_TIMEOUT_DEFAULT_MS);

    return mg_clamp(LONG_PAUSE_FACTOR * pause_ms, short_limit_ms, UINT64_MAX);
}

uint64_t mg_rhythm_auto_timeout_ms(struct mg_rhythm rhythm)
{
    return limit_ms(rhythm, LEAST_AUTO_MS);
}

static struct mg_rhythm rhythm_of(const struct mg_job *job)
{
    struct mg_rhythm rhythm = { 0 };

    MG_EACH (rank, job->ranks)
        if (rank->process.pace)
            mg_rhythm_add(&rhythm, rank->process.pace->calls, rank->process.pace->longest_pause_ms);
    return rhythm;
}

uint64_t mg_rhythm_final_timeout_ms(const struct mg_job *job)
{
    struct mg_rhythm rhythm = rhythm_of(job);

    if (rhythm.calls < LEAST_CALLS)
        return job->timeout_ms;
    return mg_clamp(limit_ms(rhythm, LEAST_FINAL_MS), 0, job->timeout_ms);
}

void mg_rhythm_explain_stall(const struct mg_job *job, struct mg_findings *findings,
                             struct mg_finding *stall)
{
    struct mg_rhythm rhythm = rhythm_of(job);

    if (!mg_finding_is(stall, MG_KIND_MAY_CLEAR) || stall->waited_ms >= job->timeout_ms)
        return;
    mg_findings_add_note(findings, stall,
                         "MPIGUARD_TIMEOUT had not passed, but in %" PRIu64
                         " calls no rank had paused for more than %s",
                         rhythm.calls,
                         mg_units_duration(&findings->arena, rhythm.longest_pause_ms + 100));
}
