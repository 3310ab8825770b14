/* Looks for new findings, on this host and then in the whole job. Monitor only. */
#include "monitor/look.h"

#include "base/clock.h"
#include "monitor/checkpoint.h"
#include "monitor/death_order.h"
#include "monitor/events.h"
#include "monitor/hosts.h"
#include "monitor/publish.h"
#include "monitor/release.h"
#include "sampler/background_work.h"
#include "sampler/provenance.h"
#include "verdict/verdict.h"

#include <errno.h>
#include <string.h>

enum {
    RETRY_MS = 250,
    PROOF_PATIENCE_MS = 5000,    /* how long a stall waits for starved ranks to allow a proof */
    MISMATCH_PATIENCE_MS = 1500, /* for the other ranks to reach the call, and make a majority */
    VOTE_PATIENCE_MS = 1250,     /* the same after a proof, which is due within 3 s in all */
    SETTLING_MS = 250,
    LONGEST_CENSUS_GAP_MS = 2000,
    LONGEST_SHARED_CENSUS_GAP_MS = 60000,
    LEAD_PATIENCE_MS = 25000,
    INSPECTION_MS = 20000,
    DEATH_INSPECTION_MS = 5000, /* a dying rank does not wait for ever */
};

struct mg_inspector *mg_look_inspector(struct mg_monitor *monitor)
{
    if (!monitor->inspector)
        monitor->inspector = mg_inspect_open(NULL);
    mg_inspect_set_deadline(monitor->inspector, monitor->first_death_ms == MG_NEVER
                                                    ? INSPECTION_MS
                                                    : DEATH_INSPECTION_MS);
    return monitor->inspector;
}

static bool has_dead_rank(const struct mg_watch *watch)
{
    MG_EACH_RANK (process, watch)
        if (process->gone && !mg_process_is_done(process))
            return true;
    return false;
}

void mg_look_capture(struct mg_monitor *monitor, struct mg_job *job, enum mg_depth depth,
                     enum mg_occasion occasion)
{
    if (has_dead_rank(&monitor->watch) && !monitor->watch.job_info->ending_signal)
        mg_death_order_settle();
    if (depth == MG_DEPTH_HALTS)
        mg_inspect_allow_halts(mg_look_inspector(monitor));

    enum mg_detail detail = occasion == MG_OCCASION_DEATH ? MG_DETAIL_LAST_SEEN
                            : depth >= MG_DEPTH_STACKS    ? MG_DETAIL_PACE
                                                          : MG_DETAIL_NONE;
    mg_watch_capture(&monitor->watch, job, detail,
                     depth >= MG_DEPTH_STACKS ? mg_look_inspector(monitor) : NULL);
    mg_checkpoint_leave_if_restored(monitor);
    if (occasion == MG_OCCASION_DEATH)
        job->hosts.items[0].ending_signal = monitor->watch.job_info->ending_signal;
    if (depth >= MG_DEPTH_CENSUS && occasion == MG_OCCASION_ROUTINE)
        mg_background_work_census(&monitor->watch, job, mg_look_inspector(monitor));
    if (depth >= MG_DEPTH_STACKS)
        mg_background_work_clues(&monitor->watch, job, mg_look_inspector(monitor));
    if (depth < MG_DEPTH_SYMBOLS)
        return;
    monitor->verdict_ms = mg_monitor_now_ms(monitor);
    mg_provenance_name_user(job);
    mg_inspect_symbols(mg_look_inspector(monitor), job);
}

/* The findings that have not been looked into yet. */
struct news {
    bool any;
    bool provisional; /* one of them is */
    unsigned traits;  /* of their kinds, leaving out the findings of strict mode's checks */
};

/* With `to_ask_about`, leaves out what is no reason to ask the other hosts: what this host has
   asked about before, and stalls, for which the length of the wait decides. */
static struct news find_news(const struct mg_monitor *monitor, const struct mg_findings *findings,
                             bool to_ask_about)
{
    struct news news = { 0 };
    MG_EACH (finding, findings->all) {
        uint64_t fingerprint = mg_finding_fingerprint(finding);
        if (mg_keys_have(&monitor->log.hang_fingerprints, fingerprint) ||
            mg_keys_have(&monitor->log.other_fingerprints, fingerprint) ||
            (to_ask_about && (mg_keys_have(&monitor->asked_about, fingerprint) ||
                              mg_finding_is(finding, MG_KIND_MAY_CLEAR))))
            continue;
        news.any = true;
        news.provisional |= finding->provisional;
        news.traits |= finding->check ? 0 : mg_kinds[finding->kind].traits;
    }
    return news;
}

bool mg_look_has_unsettled_rank(const struct mg_job *job)
{
    MG_EACH (rank, job->ranks)
        MG_EACH (thread, rank->threads)
            if (rank->life == MG_LIFE_ALIVE && !rank->steady && rank->still_ms >= SETTLING_MS &&
                thread->activity == MG_ACTIVITY_IN_CALL)
                return true;
    return false;
}

static bool is_suspended(const struct mg_job *job)
{
    bool stopped = false;
    MG_EACH (rank, job->ranks) {
        if (rank->life == MG_LIFE_ALIVE)
            return false;
        stopped |= rank->life == MG_LIFE_STOPPED;
    }
    return stopped;
}

static uint64_t patience_ms(const struct mg_job *job, struct news news)
{
    if (news.traits & MG_KIND_PROVEN)
        return VOTE_PATIENCE_MS;
    if (mg_look_has_unsettled_rank(job))
        return PROOF_PATIENCE_MS;
    return news.traits & MG_KIND_MAY_CLEAR ? 0 : MISMATCH_PATIENCE_MS;
}

/* Returns whether to hold the news back: a stall or a mismatch may be about to become a proven
   deadlock, which says more, and late ranks may be about to settle who is to blame for one. */
static bool defer(struct mg_monitor *monitor, const struct mg_job *job, struct news news)
{
    bool may_improve = news.traits & MG_KIND_PROVEN
                           ? news.provisional
                           : news.traits & (MG_KIND_MAY_CLEAR | MG_KIND_MAY_DEADLOCK);
    if (!may_improve || (news.traits & MG_KIND_ENDS_JOB))
        return false;
    uint64_t now_ms = mg_monitor_now_ms(monitor);
    if (monitor->deferred_ms == MG_NEVER)
        monitor->deferred_ms = now_ms;
    if (now_ms - monitor->deferred_ms >= patience_ms(job, news) && !is_suspended(job))
        return false;
    monitor->look_ms = now_ms + RETRY_MS;
    return true;
}

/* No record shows it when a thread that is free now ends or blocks, so a census is repeated. */
static uint64_t next_census_ms(const struct mg_monitor *monitor, uint64_t longest_gap_ms)
{
    return mg_monitor_now_ms(monitor) +
           mg_clamp(mg_events_longest_wait_ms(monitor) / 4, 2 * RETRY_MS, longest_gap_ms);
}

/* Captures and analyses the whole job, or only this host if `round` is null. */
static bool judge(struct mg_monitor *monitor, struct mg_report *report, char *round,
                  enum mg_depth depth, enum mg_occasion occasion)
{
    mg_report_free(report);
    if (!round)
        mg_look_capture(monitor, &report->job, depth, occasion);
    else if (!mg_hosts_gather(monitor, &report->job, round, depth, occasion))
        return false;
    mg_verdict_find(&report->job, &report->findings);
    if (!report->findings.wants_census || occasion != MG_OCCASION_ROUTINE)
        return true;
    if (depth == MG_DEPTH_BARE)
        return judge(monitor, report, round, MG_DEPTH_CENSUS, occasion);
    if (round)
        monitor->census_ms = next_census_ms(monitor, LONGEST_SHARED_CENSUS_GAP_MS);
    return true;
}

static void note_fingerprints(struct mg_finding_log *log, const struct mg_findings *bare, bool hung)
{
    if (hung)
        log->hang_fingerprints = (struct mg_keys){ 0 };
    MG_EACH (finding, bare->all) {
        if (!mg_finding_is(finding, MG_KIND_HANG))
            mg_keys_add(&log->arena, &log->other_fingerprints, mg_finding_fingerprint(finding));
        else if (hung)
            mg_keys_add(&log->arena, &log->hang_fingerprints, mg_finding_fingerprint(finding));
    }
}

/* Publishes a hang that ends the job, with exact stacks in place of estimates. Returns false if the
   second look does not show it. The first must then be published, and ends the job all the same. */
static bool publish_exactly(struct mg_monitor *monitor, const struct mg_report *first,
                            const char *round, enum mg_occasion occasion)
{
    if (occasion != MG_OCCASION_ROUTINE || monitor->log.closed ||
        monitor->options.on_hang != MG_ON_HANG_ABORT ||
        !mg_findings_have(&first->findings, MG_KIND_HANG) || !mg_inspect_has_estimates(&first->job))
        return false;

    struct mg_report exact = { 0 };
    char later[MG_ROUND_BYTES], *next = round ? memcpy(later, round, sizeof later) : NULL;
    bool shown = judge(monitor, &exact, next, MG_DEPTH_HALTS, occasion) &&
                 mg_findings_have(&exact.findings, MG_KIND_HANG);
    if (shown)
        mg_publish_verdict(monitor, &exact, next, occasion);
    mg_report_free(&exact);
    return shown;
}

/* Looks again, with symbols and perhaps stacks, and publishes. Returns false if it must be
   retried. */
static bool investigate(struct mg_monitor *monitor, const struct mg_findings *bare, char *round,
                        enum mg_occasion occasion)
{
    struct mg_report full = { 0 };
    bool stacks = occasion == MG_OCCASION_DEATH || mg_findings_have(bare, MG_KIND_NEEDS_STACKS);
    bool done = judge(monitor, &full, round, stacks ? MG_DEPTH_STACKS : MG_DEPTH_SYMBOLS, occasion);
    bool hung = mg_findings_have(&full.findings, MG_KIND_HANG);
    if (done && occasion == MG_OCCASION_ROUTINE)
        done = !(hung && mg_release_if_hung(monitor, &full.job, round != NULL)) &&
               !defer(monitor, &full.job, find_news(monitor, &full.findings, false)) &&
               hung == mg_findings_have(bare, MG_KIND_HANG);
    if (done) {
        note_fingerprints(&monitor->log, bare, hung);
        monitor->deferred_ms = MG_NEVER;
        if (full.findings.all.count && !publish_exactly(monitor, &full, round, occasion))
            mg_publish_verdict(monitor, &full, round, occasion);
    }
    mg_report_free(&full);
    return done;
}

/* The first of a proof's two rounds cannot show that a rank is steady. But it shows whether the
   second will need a census, which then needs no round of its own. */
static enum mg_depth depth_of_proof(struct mg_report *first)
{
    MG_EACH (rank, first->job.ranks)
        rank->steady = rank->still_ms >= MG_STEADY_MS;
    mg_verdict_find(&first->job, &first->findings);
    return first->findings.wants_census ? MG_DEPTH_CENSUS : MG_DEPTH_BARE;
}

static bool look_at_all_hosts(struct mg_monitor *monitor, const struct mg_findings *local,
                              enum mg_occasion occasion)
{
    char round[MG_ROUND_BYTES] = "";
    if (occasion != MG_OCCASION_ROUTINE)
        return investigate(monitor, local, round, occasion);

    struct mg_report bare = { 0 };
    bool done = mg_hosts_gather(monitor, &bare.job, round, MG_DEPTH_BARE, occasion) &&
                judge(monitor, &bare, round, depth_of_proof(&bare), occasion) &&
                !mg_release_if_hung(monitor, &bare.job, true);
    struct news news = find_news(monitor, &bare.findings, false);
    if (done && news.any) {
        done = !defer(monitor, &bare.job, news);

        /* The whole job is about to be loaded again, and may be too large to hold twice. */
        mg_verdict_drop_waits(&bare.findings);
        mg_arena_free(&bare.job.arena);
        done = done && investigate(monitor, &bare.findings, round, occasion);
    }
    mg_report_free(&bare);
    return done;
}

static bool look_alone(struct mg_monitor *monitor, struct mg_report *local,
                       enum mg_occasion occasion)
{
    const struct mg_findings *findings = &local->findings;

    /* At the end, known findings are looked at again for their final counts. */
    if (occasion != MG_OCCASION_ROUTINE)
        return !findings->all.count || investigate(monitor, findings, NULL, occasion);
    if (mg_release_if_hung(monitor, &local->job, false))
        return false;
    struct news news = find_news(monitor, findings, false);
    if (!news.any)
        monitor->deferred_ms = MG_NEVER;
    return !news.any ||
           (!defer(monitor, &local->job, news) && investigate(monitor, findings, NULL, occasion));
}

/* Tries to become the leader. A routine look gives up at once, because it can come back later. Any
   other waits, and answers the present leader meanwhile. */
static int take_lead(struct mg_monitor *monitor, enum mg_occasion occasion)
{
    uint64_t deadline_ms = mg_monitor_now_ms(monitor) + LEAD_PATIENCE_MS;
    for (;;) {
        mg_hosts_poll(monitor);
        int error =
            monitor->log.closed || monitor->hosts.request_hash ? EEXIST : mg_hosts_lead(monitor);
        if (error != EEXIST || occasion == MG_OCCASION_ROUTINE || monitor->log.closed)
            return error;
        if (mg_monitor_now_ms(monitor) >= deadline_ms)
            return ETIMEDOUT;
        for (uint64_t pause_ms; (pause_ms = mg_hosts_due_in_ms(monitor)) > 0;)
            mg_events_wait(monitor, pause_ms);
    }
}

static bool has_cause_to_ask(struct mg_monitor *monitor, const struct mg_report *local,
                             enum mg_occasion occasion)
{
    if (occasion == MG_OCCASION_DEATH)
        return local->findings.all.count > 0;
    struct news news = find_news(monitor, &local->findings, true);
    if (occasion == MG_OCCASION_END)
        return news.any;
    if (monitor->ask_ms != MG_NEVER)
        return true;
    if (!news.any)
        monitor->deferred_ms = MG_NEVER;
    return news.any && !defer(monitor, &local->job, news);
}

static bool look_together(struct mg_monitor *monitor, struct mg_report *local,
                          enum mg_occasion occasion)
{
    if (!has_cause_to_ask(monitor, local, occasion))
        return true;
    int error = take_lead(monitor, occasion);
    if (error == EEXIST)
        return monitor->log.closed;

    bool done = monitor->log.closed;
    if (!error && !done)
        done = look_at_all_hosts(monitor, &local->findings, occasion);

    /* If the folder cannot be used, each host reports what it knows. */
    bool folder_failed = error || monitor->hosts.failed;
    monitor->hosts.failed = false;
    if (!done && folder_failed)
        done = look_alone(monitor, local, occasion);
    if (!error && !monitor->in_fallback_folder)
        mg_hosts_end_lead(monitor);

    monitor->ask_ms = done ? MG_NEVER : mg_monitor_now_ms(monitor);
    MG_EACH (finding, local->findings.all)
        if (done && (!mg_finding_is(finding, MG_KIND_HANG) ||
                     mg_finding_log_has_open(&monitor->log, MG_KIND_PROVEN)))
            mg_keys_add(&monitor->arena, &monitor->asked_about, mg_finding_fingerprint(finding));
    return done;
}

void mg_look_at_job(struct mg_monitor *monitor, enum mg_occasion occasion)
{
    monitor->look_ms = MG_NEVER;
    if (monitor->log.closed)
        return;
    if (monitor->census_ms && monitor->census_ms <= mg_monitor_now_ms(monitor)) {
        monitor->ask_ms = monitor->census_ms;
        monitor->census_ms = 0;
    }
    struct mg_report local = { 0 };
    judge(monitor, &local, NULL, MG_DEPTH_BARE, occasion);

    /* Ranks that start after an earlier monitor has reported a crash are killed because of it. */
    if (!monitor->log.round && mg_findings_have(&local.findings, MG_KIND_FROM_OUTSIDE))
        mg_publish_read_earlier_log(monitor);

    bool done =
        monitor->log.closed || (occasion == MG_OCCASION_ROUTINE && monitor->watch.suspended);
    if (!done)
        done = mg_monitor_is_shared(monitor) ? look_together(monitor, &local, occasion)
                                             : look_alone(monitor, &local, occasion);
    if (!done)
        monitor->look_ms = mg_monitor_now_ms(monitor) + RETRY_MS;
    else if (local.findings.wants_census)
        monitor->look_ms =
            mg_clamp(monitor->look_ms, 0, next_census_ms(monitor, LONGEST_CENSUS_GAP_MS));
    if (monitor->census_ms && monitor->census_ms < monitor->look_ms)
        monitor->look_ms = monitor->census_ms;
    mg_report_free(&local);

    /* Debug information is large, and a job may run for days after a notice. */
    if (monitor->inspector && occasion == MG_OCCASION_ROUTINE && done) {
        mg_inspect_close(monitor->inspector);
        monitor->inspector = NULL;
    }
}
