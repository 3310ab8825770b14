/* Runs the analyses and puts cause before consequence. Monitor or offline.

   Once a rank has failed, the others wait for it, and that is no hang. When the end came from
   outside it is the other way round: if the job was hung, the hang is why somebody ended it. */
#include "verdict/verdict.h"

#include "base/options.h"
#include "base/units.h"
#include "hang_detect/hang_detect.h"
#include "postmortem/postmortem.h"
#include "verdict/unknowns.h"

#include <string.h>

/* At the job's end, a wait this long is worth a mention even if it is not yet a stall. */
enum { NOTABLE_WAIT_MS = 2000 };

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
    mg_hang_find(job, &(struct mg_hang_query){ NOTABLE_WAIT_MS, .as_last_seen = true }, &waits);
    if (waits.all.count)
        mg_findings_add_note(findings, &findings->all.items[0],
                             "it may have been hung, since nothing had moved for %s: %s",
                             mg_units_duration(&findings->arena, waits.all.items[0].waited_ms),
                             waits.all.items[0].summary);
    mg_arena_free(&waits.arena);
}

/* The ending is the only finding so far. */
static void look_behind_ending(const struct mg_job *job, struct mg_findings *findings)
{
    struct mg_finding ending = findings->all.items[0];
    findings->all.count = 0;
    mg_hang_find(job, &(struct mg_hang_query){ job->timeout_ms, .as_last_seen = true }, findings);
    if (findings->all.count) {
        mg_findings_add_note(findings, &findings->all.items[0], "then %s", ending.summary);
        return;
    }
    *MG_PUSH(&findings->arena, findings->all) = ending;
    if (ending.kind == MG_FINDING_TERMINATED)
        mention_long_wait(job, findings);
}

static bool has_site_of(const struct mg_finding *mismatch, const struct mg_rank *rank)
{
    MG_EACH (site, mismatch->sites)
        if (site->call == rank->death->call && mg_rankset_has(&site->ranks, rank->world_rank))
            return true;
    return false;
}

/* A truncation surfaces on whoever receives, and perhaps only in a later wait. */
static bool concerns(const struct mg_finding *mismatch, const struct mg_rank *rank)
{
    return rank->death && rank->death->call &&
           (has_site_of(mismatch, rank) ||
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

/* A failure in a call on which the ranks disagree is one finding. The disagreement is its cause,
   unless the failed rank's own arguments are invalid, which says more. */
static void join_mismatch_to_failure(struct mg_findings *findings, const struct mg_rank *failed)
{
    for (size_t i = 1; i < findings->all.count; i++) {
        struct mg_finding *failure = &findings->all.items[0], *mismatch = &findings->all.items[i];
        if (mismatch->kind != MG_FINDING_MISMATCH || !concerns(mismatch, failed))
            continue;
        if (failure->kind == MG_FINDING_MPI_ERROR &&
            !(failed->death->flags & MG_DEATH_BAD_ARGUMENT)) {
            replace_error_by_mismatch(findings, i, failed);
        } else {
            mg_findings_add_note(findings, failure, "the ranks disagree on this call: %s",
                                 mismatch->summary);
            remove_finding(findings, i);
        }
        return;
    }
}

void mg_verdict_find(const struct mg_job *job, struct mg_findings *findings)
{
    struct mg_postmortem postmortem = mg_postmortem_find(job, findings);
    if (postmortem.outcome == MG_OUTCOME_NONE)
        mg_hang_find(job, &(struct mg_hang_query){ .timeout_ms = job->timeout_ms }, findings);
    else if (postmortem.outcome == MG_OUTCOME_OUTSIDE)
        look_behind_ending(job, findings);

    find_mismatches(job, findings);
    if (postmortem.outcome == MG_OUTCOME_FAILURE)
        join_mismatch_to_failure(findings, postmortem.first);
}

void mg_verdict_describe(const struct mg_job *job, struct mg_findings *findings)
{
    mg_unknowns_list(job, findings);
    mg_hang_describe(job, findings);
}
