/* Finds the ranks that slow a moving job down. Monitor or offline.

   A straggler waits far less than the typical rank, and the waits of at least half of the other
   ranks lead to it. The trouble may have begun at any time, so windows of several lengths are
   tried, all of which end at the snapshot. */
#include "pace/straggler.h"

#include "base/units.h"
#include "calls/calls.h"
#include "findings/phrases.h"
#include "pace/roots.h"
#include "pace/slowness.h"
#include "pace/timeline.h"

#include <math.h>

/* A window lasts a tenth of the run, within these limits, or longer. */
enum { SHORTEST_WINDOW_MS = 3000, AMPLE_WINDOW_MS = 60000, WINDOW_PART = 10 };

/* The share of their time that the others must lose. */
#define LEAST_GAP 0.3

#define NOTABLE_SLOWDOWN 1.5

struct judgement {
    struct mg_timeline timeline;
    struct mg_time_window window;
    struct mg_root root;
    struct mg_series holders, waiters;
};

static double duration_of(const struct mg_timeline *timeline, struct mg_time_window window)
{
    return mg_window_sum(window, timeline->durations_ms);
}

static double shortest_window_ms(const struct mg_timeline *timeline)
{
    return fmin(fmax(timeline->duration_ms / WINDOW_PART, SHORTEST_WINDOW_MS), AMPLE_WINDOW_MS);
}

bool mg_straggler_can_be_judged(const struct mg_job *job)
{
    return mg_timeline_of(job).duration_ms >= SHORTEST_WINDOW_MS;
}

/* The window in which the most time was lost beyond what is usual; empty if there is none. */
static struct mg_time_window choose_window(const struct mg_timeline *timeline, float *waiting)
{
    struct mg_time_window best = { 0 };
    double most_lost_ms = 0;

    for (int halvings = 0; ldexp(timeline->duration_ms, -halvings) >= shortest_window_ms(timeline);
         halvings++) {
        struct mg_time_window window =
            mg_timeline_latest(timeline, ldexp(timeline->duration_ms, -halvings));
        double duration_ms = duration_of(timeline, window);
        if (duration_ms <= most_lost_ms)
            break;
        mg_timeline_waiting(timeline->job, duration_ms, waiting);

        struct mg_spread spread = mg_spread_of(timeline->job, waiting);
        double gap = spread.median - spread.least, lost_ms = (gap - LEAST_GAP / 2) * duration_ms;
        if (gap >= LEAST_GAP && lost_ms > most_lost_ms &&
            mg_spread_is_uneven(spread, mg_window_sum(window, timeline->samples))) {
            best = window;
            most_lost_ms = lost_ms;
        }
    }
    return best;
}

static double gap_in(const struct judgement *judgement, struct mg_time_window window)
{
    float holders = mg_timeline_mean(&judgement->timeline, &judgement->holders, window);
    float waiters = mg_timeline_mean(&judgement->timeline, &judgement->waiters, window);

    return holders < 0 || waiters < 0 ? 0 : waiters - holders;
}

/* Moves the window's start to where the gap opened. */
static void find_onset(struct judgement *judgement)
{
    const struct mg_timeline *timeline = &judgement->timeline;
    double half_gap = gap_in(judgement, judgement->window) / 2, sum = 0, most = 0;

    for (size_t i = timeline->count; i-- > 0;) {
        sum += (gap_in(judgement, (struct mg_time_window){ i, i + 1 }) - half_gap) *
               timeline->durations_ms[i];
        if (sum > most) {
            most = sum;
            judgement->window.first = i;
        }
    }
}

static bool has_finished(const struct mg_job *job)
{
    MG_EACH (rank, job->ranks)
        if (rank->phase != MG_PHASE_FINALIZED)
            return false;
    return true;
}

/* A rank that has stopped altogether is a matter for the analysis of hangs. */
static bool still_crawls(const struct judgement *judgement)
{
    const struct mg_timeline *timeline = &judgement->timeline;
    double duration_ms = duration_of(timeline, judgement->window);

    MG_EACH (rank, timeline->job->ranks)
        if ((double)rank->still_ms > duration_ms / 2 &&
            mg_rankset_has(&judgement->root.holders, rank->world_rank))
            return false;
    return gap_in(judgement, mg_timeline_latest(timeline, duration_ms / 4)) >= LEAST_GAP / 2;
}

static bool is_lately(const struct judgement *judgement)
{
    return !has_finished(judgement->timeline.job);
}

static bool find_root(struct mg_arena *arena, struct judgement *judgement, float *waiting)
{
    const struct mg_timeline *timeline = &judgement->timeline;

    judgement->window = choose_window(timeline, waiting);
    if (!judgement->window.end)
        return false;
    mg_timeline_waiting(timeline->job, duration_of(timeline, judgement->window), waiting);

    struct mg_roots roots =
        mg_roots_find(arena, timeline->job, waiting,
                      mg_window_sum(judgement->window, timeline->samples), is_lately(judgement));
    judgement->root = roots.all[0];
    return roots.count > 0 && 2 * mg_rankset_count(&judgement->root.waiters) +
                                      mg_rankset_count(&judgement->root.holders) >=
                                  mg_spread_of(timeline->job, waiting).ranks;
}

static bool judge(struct mg_arena *arena, struct judgement *judgement)
{
    const struct mg_timeline *timeline = &judgement->timeline;
    struct mg_arena scratch = { 0 };
    bool found = find_root(arena, judgement, MG_NEW(&scratch, float, timeline->job->ranks.count));

    mg_arena_free(&scratch);
    if (!found)
        return false;
    judgement->holders = mg_timeline_series(timeline, &judgement->root.holders);
    judgement->waiters = mg_timeline_series(timeline, &judgement->root.waiters);
    find_onset(judgement);
    return duration_of(timeline, judgement->window) >= shortest_window_ms(timeline) &&
           gap_in(judgement, judgement->window) >= LEAST_GAP &&
           (has_finished(timeline->job) || still_crawls(judgement));
}

/* ", and the pace is 1/14 of what it was", or nothing if there was no faster time before. */
static const char *slowdown_phrase(struct mg_arena *arena, const struct judgement *judgement)
{
    const struct mg_timeline *timeline = &judgement->timeline;
    struct mg_time_window before = { 0, judgement->window.first };
    double calls = mg_window_sum(judgement->window, timeline->calls);

    if (duration_of(timeline, before) <= 0 || calls <= 0)
        return "";
    double slowdown = mg_window_sum(before, timeline->calls) / duration_of(timeline, before) /
                      (calls / duration_of(timeline, judgement->window));
    if (slowdown < NOTABLE_SLOWDOWN)
        return "";
    if (slowdown < 3)
        return mg_arena_printf(arena, ", and the pace is %.0f%% of what it was", 100 / slowdown);
    return mg_arena_printf(arena, ", and the pace is 1/%.0f of what it was", slowdown);
}

/* The host of all these ranks, or null if they have several. */
static const struct mg_host *common_host(const struct mg_job *job, const struct mg_rankset *ranks)
{
    uint32_t host = mg_job_rank(job, ranks->spans.items[0].first)->host;

    MG_EACH (rank, job->ranks)
        if (rank->host != host && mg_rankset_has(ranks, rank->world_rank))
            return NULL;
    return &job->hosts.items[host];
}

static bool is_whole_host(const struct mg_job *job, const struct mg_host *host,
                          const struct mg_rankset *ranks)
{
    MG_EACH (rank, job->ranks)
        if (&job->hosts.items[rank->host] == host && !mg_rankset_has(ranks, rank->world_rank))
            return false;
    return mg_rankset_count(ranks) > 1;
}

static const struct mg_site_share *longest_wait(const struct mg_rank *rank, bool lately)
{
    const struct mg_site_share *longest = NULL;

    MG_EACH (share, rank->process.shares)
        if (mg_share_weight(share, lately) > (longest ? mg_share_weight(longest, lately) : 0))
            longest = share;
    return longest;
}

/* Ranks that wait at the same site make one row. */
static void add_victims(const struct judgement *judgement, struct mg_findings *findings,
                        struct mg_finding *finding)
{
    struct mg_site sites[MG_FINDING_MOST_SITES] = { 0 };
    size_t count = 0;
    bool lately = is_lately(judgement);

    MG_EACH (rank, judgement->timeline.job->ranks) {
        const struct mg_site_share *share = longest_wait(rank, lately);
        if (!share || !mg_rankset_has(&finding->victims, rank->world_rank))
            continue;
        size_t i = 0;
        while (i < count && sites[i].location != share->site)
            i++;
        if (i == MG_LENGTH(sites))
            continue;
        if (i == count)
            sites[count++] = (struct mg_site){
                .role = MG_SITE_WAITING,
                .call = share->call,
                .location = share->site,
                .state =
                    mg_arena_printf(&findings->arena, "mostly in %s", mg_call_name(share->call)),
            };
        mg_rankset_add(&findings->arena, &sites[i].ranks, rank->world_rank);
    }
    for (size_t i = 0; i < count; i++)
        mg_findings_add_site(findings, finding, &sites[i]);
}

static void add_finding(const struct judgement *judgement, struct mg_findings *findings)
{
    const struct mg_timeline *timeline = &judgement->timeline;
    const struct mg_job *job = timeline->job;
    const struct mg_rankset *culprits = &judgement->root.holders;
    const struct mg_host *host = common_host(job, culprits);
    struct mg_arena *arena = &findings->arena;
    struct mg_slowness slowness = {
        .window_ms = (uint64_t)fmin(duration_of(timeline, judgement->window), 1e15),
        .busy = 1 - mg_timeline_mean(timeline, &judgement->holders, judgement->window),
        .others_busy = 1 - mg_timeline_mean(timeline, &judgement->waiters, judgement->window),
    };
    struct mg_finding *finding = mg_findings_add(
        findings, MG_FINDING_STRAGGLER,
        "%s%s%s %s held the job back for %s: %s %.0f%% of the time%s",
        mg_rankset_phrase(arena, culprits), host ? " on " : "", host ? host->name : "",
        mg_phrase_agree(culprits, "has", "have"), mg_units_duration(arena, slowness.window_ms),
        mg_phrase_agree(&judgement->root.waiters, "the other waits", "the others wait"),
        100 * (1 - slowness.others_busy), slowdown_phrase(arena, judgement));

    finding->severity = MG_SEVERITY_WARNING;
    finding->culprits = *culprits;
    finding->victims = judgement->root.waiters;
    mg_slowness_explain(job, &slowness, findings, finding);
    if (host && is_whole_host(job, host, culprits))
        mg_findings_add_note(findings, finding,
                             "these are all the ranks of %s, so suspect the host", host->name);
    add_victims(judgement, findings, finding);
}

static int stragglers_first(const struct mg_finding *finding)
{
    return finding->kind != MG_FINDING_STRAGGLER;
}

bool mg_straggler_find(const struct mg_job *job, struct mg_findings *findings)
{
    MG_EACH (finding, findings->all)
        if (finding->kind == MG_FINDING_STRAGGLER ||
            (mg_finding_is_open_error(finding) && !mg_finding_is(finding, MG_KIND_NOT_A_CAUSE)))
            return finding->kind == MG_FINDING_STRAGGLER;

    struct judgement judgement = { .timeline = mg_timeline_of(job) };
    if (!judge(&findings->arena, &judgement))
        return false;
    add_finding(&judgement, findings);
    mg_findings_sort(findings, stragglers_first);
    return true;
}
