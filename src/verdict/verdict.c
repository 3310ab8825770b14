/* Runs the analyses and puts the cause before its consequences. Monitor or offline.

   When a rank has failed, the others wait for it, and this is not reported as a hang. But when a
   job was hung and then ended from outside, the hang is reported as the cause. */
#include "verdict/verdict.h"

#include "base/options.h"
#include "base/units.h"
#include "hang_detect/hang_detect.h"
#include "pace/ending.h"
#include "pace/rhythm.h"
#include "postmortem/memory.h"
#include "postmortem/postmortem.h"
#include "verdict/clues.h"
#include "verdict/exceptions.h"
#include "verdict/last_resort.h"
#include "verdict/unknowns.h"
#include "verdict/usage.h"

#include <string.h>

/* At the job's end, a wait this long is worth a mention even if it is not yet a stall. */
enum { NOTABLE_WAIT_MS = 2000 };

/* No proof holds for ranks that have stood still for less. */
enum { SHORTEST_HANG_MS = 1000 };

/* Register a new analysis here. Each appends its findings to those of deaths, hangs and mismatches,
   which depend on each other and therefore run first. */
static void (*const analyses[])(const struct mg_job *, struct mg_findings *) = { mg_usage_find };

static void remove_finding(struct mg_findings *findings, size_t index)
{
    struct mg_finding *all = findings->all.items;
    memmove(&all[index], &all[index + 1], (--findings->all.count - index) * sizeof *all);
}

static void find_mismatches(const struct mg_job *job, struct mg_findings *findings)
{
    if (job->check != MG_CHECK_OFF)
        mg_hang_find_mismatches(job, findings);
}

static void mention_long_wait(const struct mg_job *job, struct mg_findings *findings)
{
    struct mg_findings waits = { 0 };
    mg_hang_drop_waits(findings);
    mg_hang_find(job, &(struct mg_hang_query){ NOTABLE_WAIT_MS, .as_last_seen = true }, &waits);
    if (waits.all.count)
        mg_findings_add_note(findings, &findings->all.items[0],
                             "it may have been hung, since nothing had moved for %s: %s",
                             mg_units_duration(&findings->arena, waits.all.items[0].waited_ms),
                             waits.all.items[0].summary);
    mg_arena_free(&waits.arena);
}

/* Then there is no need for the wait graph, which is costly in a large job. */
static bool is_moving(const struct mg_job *job)
{
    MG_EACH (rank, job->ranks)
        MG_EACH (thread, rank->threads)
            if (rank->steady || thread->still_ms >= SHORTEST_HANG_MS ||
                thread->still_ms >= job->timeout_ms)
                return false;
    return true;
}

/* The job was ended from outside, and that is the only finding so far. Checks whether it was
   hung. */
static void look_behind_ending(const struct mg_job *job, struct mg_findings *findings)
{
    if (is_moving(job))
        return;
    struct mg_finding ending = findings->all.items[0];
    findings->all.count = 0;
    uint64_t timeout_ms = mg_finding_is(&ending, MG_KIND_NOT_A_CAUSE)
                              ? mg_rhythm_final_timeout_ms(job)
                              : job->timeout_ms;
    mg_hang_find(job, &(struct mg_hang_query){ timeout_ms, .as_last_seen = true }, findings);
    if (findings->all.count) {
        mg_rhythm_explain_stall(job, findings, &findings->all.items[0]);
        mg_findings_add_note(findings, &findings->all.items[0], "then %s", ending.summary);
        return;
    }
    *MG_PUSH(&findings->arena, findings->all) = ending;
    if (mg_finding_is(&ending, MG_KIND_NOT_A_CAUSE))
        mention_long_wait(job, findings);
}

static bool has_site_of(const struct mg_finding *finding, const struct mg_rank *rank)
{
    MG_EACH (site, finding->sites)
        if (site->call == rank->death->call && mg_rankset_has(&site->ranks, rank->world_rank))
            return true;
    return false;
}

/* MPI reports a truncation on the receiving rank, perhaps only in a later wait. */
static bool concerns(const struct mg_finding *mismatch, const struct mg_rank *rank)
{
    return (has_site_of(mismatch, rank) ||
            ((rank->death->flags & MG_DEATH_TRUNCATED) &&
             (mg_rankset_has(&mismatch->culprits, rank->world_rank) ||
              mg_rankset_has(&mismatch->victims, rank->world_rank))));
}

static void replace_error_by_mismatch(struct mg_findings *findings, size_t index,
                                      const struct mg_rank *failed)
{
    struct mg_finding *error = &findings->all.items[0], *mismatch = &findings->all.items[index];

    mg_findings_add_note(findings, mismatch, "as a result, %s", error->summary);
    mg_findings_add_note(findings, mismatch, "rank %d called %s", failed->world_rank,
                         mg_postmortem_call_phrase(&findings->arena, failed));
    if (!has_site_of(mismatch, failed) && error->sites.count)
        mg_findings_add_site(findings, mismatch, &error->sites.items[0]);
    *error = *mismatch;
    remove_finding(findings, index);
}

/* The mismatch analysis trusts only steady ranks, and a dying rank cannot wait until the others are
   steady. So all ranks are treated as steady here, and only a mismatch in the call that failed is
   kept. Returns the index of the new finding, or 0. */
static size_t find_mismatch_behind(const struct mg_job *job, struct mg_findings *findings,
                                   const struct mg_rank *failed)
{
    struct mg_arena scratch = { 0 };
    struct mg_job frozen = *job;
    frozen.ranks.items =
        mg_arena_copy(&scratch, job->ranks.items, job->ranks.count * sizeof *job->ranks.items);
    MG_EACH (rank, frozen.ranks)
        rank->steady = true;
    size_t first = findings->all.count, found = 0;
    find_mismatches(&frozen, findings);
    mg_arena_free(&scratch);

    for (size_t i = first; i < findings->all.count && !found; i++) {
        if (concerns(&findings->all.items[i], failed)) {
            findings->all.items[first] = findings->all.items[i];
            found = first;
        }
    }
    findings->all.count = first + (found != 0);
    return found;
}

/* A failure in a call on which the ranks disagree is one finding. The disagreement is its cause,
   unless the failed rank's own arguments are invalid, which says more. */
static bool join_mismatch_to_failure(const struct mg_job *job, struct mg_findings *findings,
                                     const struct mg_rank *failed)
{
    size_t index =
        failed->death && failed->death->call ? find_mismatch_behind(job, findings, failed) : 0;
    if (!index)
        return false;
    struct mg_finding *failure = &findings->all.items[0];
    if (failure->kind == MG_FINDING_MPI_ERROR && !(failed->death->flags & MG_DEATH_BAD_ARGUMENT)) {
        replace_error_by_mismatch(findings, index, failed);
    } else {
        failure->brief = false;
        mg_findings_add_note(findings, failure, "the ranks disagree on this call: %s",
                             findings->all.items[index].summary);
        remove_finding(findings, index);
    }
    return true;
}

/* The error of a strict check that explains the failure, or null. */
static struct mg_finding *find_strict_cause(const struct mg_job *job, struct mg_findings *findings,
                                            const struct mg_rank *failed)
{
    const struct mg_death *death = failed->death;
    bool in_checked_call = death && mg_usage_explains(job, failed, death->call, death->call_site);
    bool truncated = death && (death->flags & MG_DEATH_TRUNCATED);
    MG_EACH (finding, findings->all) {
        if (!finding->check || finding->severity != MG_SEVERITY_ERROR)
            continue;
        if (truncated && (strcmp(finding->check, "collective-mismatch") == 0 ||
                          strcmp(finding->check, "truncation") == 0))
            return finding;
        if (in_checked_call && has_site_of(finding, failed))
            return finding;
    }
    return NULL;
}

static void join_failure_to_usage(const struct mg_job *job, struct mg_findings *findings,
                                  const struct mg_rank *failed)
{
    const struct mg_finding *failure = &findings->all.items[0];
    struct mg_finding *cause = mg_finding_is(failure, MG_KIND_AFTER_MISUSE)
                                   ? find_strict_cause(job, findings, failed)
                                   : NULL;
    if (!cause)
        return;
    mg_findings_add_note(findings, cause, "as a result, %s", failure->summary);
    if (!cause->backtrace.count)
        cause->backtrace = failure->backtrace;
    remove_finding(findings, 0);
}

/* Errors of strict checks come first: they happened before the job stopped, and are the likely
   cause. Warnings and notices come last, but a NaN may be why a job had to be ended. */
static int precedence(const struct mg_finding *finding)
{
    if (finding->check && strcmp(finding->check, mg_usage_check_name(MG_USAGE_NAN)) == 0)
        return 2;
    if (finding->severity != MG_SEVERITY_ERROR)
        return finding->severity == MG_SEVERITY_WARNING ? 4 : 5;
    if (mg_finding_is(finding, MG_KIND_NOT_A_CAUSE))
        return 3;
    return finding->check ? 0 : 1;
}

void mg_verdict_find(const struct mg_job *job, struct mg_findings *findings)
{
    struct mg_outcome outcome = mg_postmortem_find(job, findings);
    if (outcome.kind == MG_OUTCOME_NONE)
        mg_hang_find(job, &(struct mg_hang_query){ .timeout_ms = job->timeout_ms }, findings);
    else if (outcome.kind == MG_OUTCOME_OUTSIDE)
        look_behind_ending(job, findings);

    const struct mg_rank *failed = outcome.first;
    if (!failed || !join_mismatch_to_failure(job, findings, failed))
        find_mismatches(job, findings);
    for (size_t i = 0; i < MG_LENGTH(analyses); i++)
        analyses[i](job, findings);
    if (failed)
        join_failure_to_usage(job, findings, failed);
    bool has_cause = mg_last_resort_review(job, findings, failed);
    mg_findings_sort(findings, precedence);
    if (!has_cause)
        mg_history_blame(job, failed, findings);
    if (outcome.kind == MG_OUTCOME_OUTSIDE)
        mg_pace_explain_ending(job, findings);
    MG_EACH (finding, findings->all) {
        mg_exceptions_explain(job, findings, finding);
        mg_postmortem_mention_memory(job, findings, finding);
        mg_clues_attach(job, findings, finding);
    }
}

/* A dying rank waits for its report, and so looks blocked. Show its failure instead. */
static void show_failures_in_groups(const struct mg_job *job, struct mg_findings *findings)
{
    MG_EACH (group, findings->groups) {
        const struct mg_rankset *ranks = &group->site.ranks;
        const struct mg_rank *rank =
            ranks->spans.count ? mg_job_rank(job, ranks->spans.items[0].first) : NULL;
        if (!rank || !rank->death || rank->death->kind == MG_DEATH_NONE)
            continue;
        MG_EACH (finding, findings->all) {
            MG_EACH (site, finding->sites)
                if (site->role == MG_SITE_FAILED && !finding->check &&
                    mg_rankset_covers(&site->ranks, ranks))
                    group->site = (struct mg_site){ *ranks, site->role, site->call, site->location,
                                                    .state = site->state };
        }
    }
}

void mg_verdict_describe(const struct mg_job *job, struct mg_findings *findings)
{
    mg_unknowns_list(job, findings);
    mg_hang_describe(job, findings);
    show_failures_in_groups(job, findings);
}

void mg_verdict_drop_waits(struct mg_findings *findings)
{
    mg_hang_drop_waits(findings);
}
