/* Keeps the MPI library and the network from being suspected of a program's faults. Monitor or
   offline.

   The wait graph assumes that MPI was used by its rules. After a breach of them, a call may hang
   although every rank has done its part, and MPI may crash on a rank that did nothing wrong. */
#include "verdict/last_resort.h"

#include "calls/calls.h"
#include "findings/phrases.h"
#include "verdict/clues.h"

#include <inttypes.h>

struct review {
    const struct mg_job *job;
    struct mg_findings *findings;
    struct mg_arena *arena;
    struct mg_finding *finding;
    struct mg_rankset involved; /* its culprits and victims */
    bool has_blamed;
};

typedef bool rank_test_fn(const struct mg_rank *rank);

static struct mg_rankset select_ranks(const struct review *review, const struct mg_rankset *among,
                                      rank_test_fn *test)
{
    struct mg_rankset selected = { 0 };

    MG_EACH (rank, review->job->ranks)
        if ((!among || mg_rankset_has(among, rank->world_rank)) && test(rank))
            mg_rankset_add(review->arena, &selected, rank->world_rank);
    return selected;
}

/* Those who were blamed become victims. A stall's notes explained its old summary, and go. */
static void blame(struct review *review, const struct mg_rankset *culprits, const char *summary)
{
    struct mg_finding *finding = review->finding;

    review->has_blamed = true;
    finding->summary = summary;
    finding->culprits = finding->victims = (struct mg_rankset){ 0 };
    mg_rankset_add_all(review->arena, &finding->culprits, culprits);
    MG_EACH (span, review->involved.spans)
        for (int64_t world_rank = span->first; world_rank <= span->last; world_rank++)
            if (!mg_rankset_has(culprits, (int32_t)world_rank))
                mg_rankset_add(review->arena, &finding->victims, (int32_t)world_rank);
    if (mg_finding_is(finding, MG_KIND_HANG))
        finding->notes.count = 0;
}

/* Blames the ranks that pass the test, if any does. */
static bool blame_for(struct review *review, const struct mg_rankset *among, rank_test_fn *test,
                      const char *deed)
{
    struct mg_rankset culprits = select_ranks(review, among, test);
    const struct mg_finding *finding = review->finding;

    if (!culprits.spans.count)
        return false;
    blame(review, &culprits,
          mg_arena_printf(review->arena, "%s %s, and then %s",
                          mg_rankset_phrase(review->arena, &culprits), deed,
                          mg_finding_is(finding, MG_KIND_HANG) ? "MPI stopped making progress"
                                                               : finding->summary));
    return true;
}

static bool had_threads_at_once(const struct mg_rank *rank)
{
    struct mg_clue clue;

    return mg_clues_threads_at_once(rank, &clue);
}

static bool used_wrong_thread(const struct mg_rank *rank)
{
    return mg_clues_find(rank, MG_CLUE_WRONG_THREAD);
}

static bool lost_a_buffer(const struct mg_rank *rank)
{
    return mg_clues_find(rank, MG_CLUE_LOST_BUFFER);
}

static bool finalizes_with_requests(const struct mg_rank *rank)
{
    MG_EACH (request, rank->requests)
        if (rank->phase == MG_PHASE_FINALIZING && !(request->op.flags & MG_OP_COMPLETE))
            return true;
    return false;
}

static bool is_not_waiting(const struct mg_rank *rank)
{
    MG_EACH (thread, rank->threads)
        if (thread->activity != MG_ACTIVITY_OUTSIDE && rank->life != MG_LIFE_STOPPED)
            return false;
    return true;
}

static bool blame_threads_at_once(struct review *review, const struct mg_rankset *among)
{
    return blame_for(review, among, had_threads_at_once, "had two threads in MPI together");
}

static bool blame_lost_buffer(struct review *review)
{
    return blame_for(review, NULL, lost_a_buffer, "gave up the buffer of a pending request");
}

/* The mismatch keeps its own finding, which goes first. */
static bool blame_mismatch(struct review *review)
{
    MG_EACH (other, review->findings->all) {
        if (other->kind != MG_FINDING_MISMATCH || other->severity != MG_SEVERITY_ERROR ||
            !(mg_rankset_overlaps(&other->culprits, &review->involved) ||
              mg_rankset_overlaps(&other->victims, &review->involved)))
            continue;
        const char *who = other->culprits.spans.count
                              ? mg_rankset_phrase(review->arena, &other->culprits)
                              : "the ranks";
        blame(review, &other->culprits,
              mg_arena_printf(review->arena,
                              "%s made a mismatched collective, and MPI hangs as a result", who));
        mg_findings_add_note(review->findings, review->finding,
                             "the finding on the mismatch says more");
        if (other > review->finding) {
            struct mg_finding stall = *review->finding;
            *review->finding = *other;
            *other = stall;
        }
        return true;
    }
    return false;
}

/* The collective that returned this error, or null. */
static const struct mg_op *find_failed_collective(const struct mg_rank *rank,
                                                  const struct mg_clue *clue)
{
    bool is_error = clue->kind == MG_CLUE_RETURNED_ERROR || clue->kind == MG_CLUE_LATEST_ERROR;
    const struct mg_thread *thread = is_error ? mg_clues_thread(rank, clue) : NULL;
    const struct mg_op *last = NULL;

    if (!thread)
        return NULL;
    MG_EACH (op, thread->recent)
        if (op->order < clue->progress)
            last = op;
    return last && last->call == clue->call && mg_op_is_collective(last->kind) ? last : NULL;
}

static bool is_same_collective(const struct mg_op *a, const struct mg_op *b)
{
    return mg_op_is_collective(a->kind) && a->comm_id == b->comm_id && a->seq == b->seq;
}

static bool is_anyone_in(const struct mg_job *job, const struct mg_op *op)
{
    MG_EACH (rank, job->ranks) {
        MG_EACH (thread, rank->threads)
            if (thread->activity == MG_ACTIVITY_IN_CALL && is_same_collective(&thread->call, op))
                return true;
        MG_EACH (request, rank->requests)
            if (request->awaited_by >= 0 && is_same_collective(&request->op, op))
                return true;
    }
    return false;
}

static bool blame_failed_collective(struct review *review)
{
    const struct mg_op *awaited = NULL, *harmless = NULL;
    struct mg_rankset culprits = { 0 };

    MG_EACH (rank, review->job->ranks) {
        MG_EACH (clue, rank->clues) {
            const struct mg_op *op = find_failed_collective(rank, clue);
            if (!op || (harmless && is_same_collective(op, harmless)))
                continue;
            if (!awaited)
                *(is_anyone_in(review->job, op) ? &awaited : &harmless) = op;
            if (awaited && is_same_collective(op, awaited))
                mg_rankset_add(review->arena, &culprits, rank->world_rank);
        }
    }
    if (awaited)
        blame(
            review, &culprits,
            mg_arena_printf(review->arena,
                            "%s got an error from %s and went on, but other ranks still wait in it",
                            mg_rankset_phrase(review->arena, &culprits),
                            mg_phrase_numbered(review->arena, awaited)));
    return awaited;
}

static bool blame_pending_requests(struct review *review)
{
    if (!blame_for(review, &review->involved, finalizes_with_requests,
                   "called MPI_Finalize with requests still pending"))
        return false;
    struct mg_finding *finding = review->finding;
    const struct mg_rank *rank = mg_job_rank(review->job, finding->culprits.spans.items[0].first);
    const struct mg_op *op = &rank->requests.items[0].op;

    mg_findings_add_site(review->findings, finding,
                         &(struct mg_site){ mg_rankset_of(review->arena, rank->world_rank),
                                            MG_SITE_ORIGIN, op->call, op->site,
                                            .state = mg_arena_printf(review->arena, "posted %s",
                                                                     mg_call_name(op->call)) });
    return true;
}

static void review_stall(struct review *review)
{
    const struct mg_rankset *culprits = &review->finding->culprits;

    /* A culprit outside MPI explains the wait. One that only waits itself may be a victim. */
    if (select_ranks(review, culprits, is_not_waiting).spans.count)
        return;
    if (culprits->spans.count) {
        const char *waits = review->finding->summary;
        if (blame_threads_at_once(review, &review->involved))
            mg_findings_add_note(review->findings, review->finding, "as it stands, %s", waits);
    } else if (!blame_mismatch(review) && !blame_failed_collective(review) &&
               !blame_threads_at_once(review, NULL) && !blame_lost_buffer(review) &&
               !blame_pending_requests(review)) {
        blame_for(review, &review->involved, used_wrong_thread,
                  "called MPI from a thread that may not");
    }
}

/* What a rank did itself is told by its clues. */
static void review_failure(struct review *review, const struct mg_rank *failed)
{
    const struct mg_death *death = failed->death;

    if (!death || !death->call || death->kind == MG_DEATH_MPI_ABORT ||
        (death->flags & (MG_DEATH_BAD_ARGUMENT | MG_DEATH_TRUNCATED)) || lost_a_buffer(failed) ||
        had_threads_at_once(failed))
        return;
    if (!blame_lost_buffer(review))
        blame_threads_at_once(review, NULL);
}

bool mg_last_resort_review(const struct mg_job *job, struct mg_findings *findings,
                           const struct mg_rank *failed)
{
    MG_EACH (finding, findings->all) {
        struct review review = { job, findings, &findings->arena, .finding = finding };
        bool is_failure = failed && finding == findings->all.items &&
                          mg_finding_is(finding, MG_KIND_AFTER_MISUSE);

        if (!is_failure && finding->kind != MG_FINDING_STALL)
            continue;
        mg_rankset_add_all(review.arena, &review.involved, &finding->culprits);
        mg_rankset_add_all(review.arena, &review.involved, &finding->victims);
        if (is_failure)
            review_failure(&review, failed);
        else
            review_stall(&review);
        return review.has_blamed;
    }
    return false;
}
