/* What the samples add to the verdict on a job that was ended from outside. Monitor or offline. */
#include "pace/ending.h"

#include "base/units.h"
#include "calls/calls.h"
#include "pace/straggler.h"
#include "pace/timeline.h"

#include <inttypes.h>

enum {
    QUIET_MS = 2000,
    LATEST_MS = 5000, /* over which the final pace is taken */
    LEAST_LOOP_CALLS = 100,
    MOST_LOOP_SITES = 8,
    NAMES_WIDTH = 80, /* no further site is named once the list is this long */
};

/* "640", "12 thousand", "2.1 million". */
static const char *amount_phrase(struct mg_arena *arena, double amount)
{
    static const char *const units[] = { "", " thousand", " million", " billion" };
    size_t unit = 0;

    for (; amount >= (unit ? 1000 : 10000) && unit + 1 < MG_LENGTH(units); unit++)
        amount /= 1000;
    return mg_arena_printf(arena, "%.*f%s", amount < 10, amount, units[unit]);
}

/* The rank that has repeated itself for the most calls, or null. */
static const struct mg_rank *find_looping_rank(const struct mg_job *job)
{
    const struct mg_rank *found = NULL;
    uint64_t most = LEAST_LOOP_CALLS;

    MG_EACH (rank, job->ranks) {
        if (rank->process.pace && rank->still_ms < QUIET_MS &&
            rank->process.pace->loop_calls > most) {
            found = rank;
            most = rank->process.pace->loop_calls;
        }
    }
    return found;
}

static const char *loop_phrase(struct mg_arena *arena, const struct mg_job *job)
{
    const struct mg_rank *rank = find_looping_rank(job);
    const char *names = "";
    size_t count = 0, named = 0;

    if (!rank)
        return NULL;
    MG_EACH (share, rank->process.shares) {
        count += share->in_loop != 0;
        if (!share->in_loop || strlen(names) >= NAMES_WIDTH)
            continue;
        named++;
        names = mg_arena_printf(arena, "%s%s%s at %s", names, *names ? ", " : "",
                                mg_call_name(share->call),
                                mg_locations_phrase(arena, &job->locations, share->site));
    }
    if (count == 0 || count > MOST_LOOP_SITES)
        return NULL;
    return mg_arena_printf(arena, "the last %s calls of rank %" PRId32 " repeat the same %s: %s%s",
                           amount_phrase(arena, (double)rank->process.pace->loop_calls),
                           rank->world_rank,
                           count == 1 ? "one" : mg_arena_printf(arena, "%zu", count), names,
                           count > named ? ", ..." : "");
}

static const char *pace_phrase(struct mg_arena *arena, const struct mg_timeline *timeline)
{
    const struct mg_job *job = timeline->job;
    struct mg_time_window window = mg_timeline_latest(timeline, LATEST_MS);
    struct mg_rankset all = { 0 };

    mg_rankset_add_span(arena, &all, 0, job->world_size - 1);
    struct mg_series series = mg_timeline_series(timeline, &all);
    float waiting = mg_timeline_mean(timeline, &series, window);
    if (waiting < 0)
        return NULL;
    double calls_per_s = 1000 * mg_window_sum(window, timeline->calls) /
                         mg_window_sum(window, timeline->durations_ms) / (double)job->ranks.count;
    return mg_arena_printf(
        arena,
        "it was still moving: a rank made %s MPI calls a second, and spent %.0f%% "
        "of its time in them",
        amount_phrase(arena, calls_per_s), 100 * waiting);
}

/* Ahead of the notes on who may have sent the signal, which say less. */
static void add_first_note(struct mg_findings *findings, struct mg_finding *finding,
                           const char *note)
{
    if (!note)
        return;
    mg_findings_add_note(findings, finding, "%s", note);
    memmove(finding->notes.items + 1, finding->notes.items,
            (finding->notes.count - 1) * sizeof *finding->notes.items);
    finding->notes.items[0] = note;
}

static void describe_motion(const struct mg_timeline *timeline, struct mg_findings *findings,
                            struct mg_finding *ending)
{
    struct mg_arena *arena = &findings->arena;
    uint64_t still_ms = UINT64_MAX;
    bool anybody_waits = false;

    MG_EACH (rank, timeline->job->ranks) {
        still_ms = rank->still_ms < still_ms ? rank->still_ms : still_ms;
        MG_EACH (thread, rank->threads)
            anybody_waits |= thread->activity != MG_ACTIVITY_OUTSIDE;
    }
    if (still_ms < QUIET_MS) {
        add_first_note(findings, ending, loop_phrase(arena, timeline->job));
        add_first_note(findings, ending, pace_phrase(arena, timeline));
    } else if (!anybody_waits) {
        add_first_note(findings, ending,
                       mg_arena_printf(arena, "no rank had been in MPI for %s",
                                       mg_units_duration(arena, still_ms)));
    }
}

void mg_pace_explain_ending(const struct mg_job *job, struct mg_findings *findings)
{
    struct mg_timeline timeline = mg_timeline_of(job);

    if (timeline.duration_ms < QUIET_MS || job->ranks.count == 0)
        return;
    MG_EACH (finding, findings->all)
        if (mg_finding_is(finding, MG_KIND_NOT_A_CAUSE))
            describe_motion(&timeline, findings, finding);
    mg_straggler_find(job, findings);
}
