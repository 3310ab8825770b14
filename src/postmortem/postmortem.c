/* Decides which death came first, and which only followed from it. Monitor or offline.

   A rank that records its failure then waits for the report, so nothing can follow from its death
   until the monitor releases it. Any rank that fails before then has failed independently. */
#include "postmortem/ending.h"
#include "postmortem/memory.h"

#include <signal.h>
#include <string.h>

enum {
    MOST_FAILURES = 4,

    /* A peer notices a kill at once, and its error may carry the earlier time. */
    KILL_NOTICED_LATE_MS = 50,

    /* After an unrecorded crash the launcher kills so fast that its kills may carry the earlier
       time. */
    CRASH_NOTICED_LATE_MS = 100,
};

struct group {
    const struct mg_ending *first;
    struct mg_rankset ranks;
};

/* An MPI error that is not about the rank's own arguments may be caused by another rank's
   failure. */
static bool may_be_consequence(const struct mg_ending *ending)
{
    return ending->kind == MG_ENDING_MPI_ERROR &&
           !(ending->death->flags & (MG_DEATH_BAD_ARGUMENT | MG_DEATH_TRUNCATED));
}

static bool is_earlier(const struct mg_ending *a, const struct mg_ending *b)
{
    if (!a->at_ns || !b->at_ns)
        return a->at_ns != 0;

    /* MPI passes a collective's error on before it tells the rank that met it. */
    if (a->kind == MG_ENDING_MPI_ERROR && b->kind == MG_ENDING_MPI_ERROR &&
        may_be_consequence(a) != may_be_consequence(b) && a->death->call == b->death->call)
        return may_be_consequence(b);
    return a->at_ns < b->at_ns;
}

static const struct mg_ending *earliest(const struct mg_postmortem *postmortem,
                                        bool (*counts)(const struct mg_ending *))
{
    const struct mg_ending *found = NULL;
    MG_EACH (ending, postmortem->endings)
        if (counts(ending) && (!found || is_earlier(ending, found)))
            found = ending;
    return found;
}

static bool is_still_waiting(const struct mg_ending *failure)
{
    return failure->recorded && !failure->death->released_at_ns &&
           failure->rank->life != MG_LIFE_GONE;
}

static bool came_before(const struct mg_ending *outside, const struct mg_ending *failure)
{
    if (!outside->at_ns || !failure->at_ns)
        return is_still_waiting(failure) && !(failure->death->flags & MG_DEATH_HELD);
    if (!failure->recorded)
        return outside->at_ns + CRASH_NOTICED_LATE_MS * MG_NS_PER_MS < failure->at_ns;
    uint64_t released_at_ns = failure->death->released_at_ns;
    return outside->at_ns < failure->at_ns + KILL_NOTICED_LATE_MS * MG_NS_PER_MS &&
           (!released_at_ns || outside->at_ns < released_at_ns);
}

static bool failed_alike(const struct mg_job *job, const struct mg_ending *a,
                         const struct mg_ending *b)
{
    return a->kind == b->kind && a->recorded == b->recorded && a->signal == b->signal &&
           may_be_consequence(a) == may_be_consequence(b) &&
           mg_locations_same_line(&job->locations, a->location, b->location);
}

static bool is_independent(const struct mg_ending *ending, const struct mg_ending *first)
{
    if (!ending->recorded || may_be_consequence(ending))
        return false;
    return is_still_waiting(first) || ending->at_ns < first->death->released_at_ns;
}

static void add_failures(const struct mg_postmortem *postmortem, const struct mg_ending *first)
{
    struct group groups[MOST_FAILURES] = { { .first = first } };
    size_t count = 1;
    struct mg_rankset failed = { 0 }, left_out = { 0 };
    MG_EACH (ending, postmortem->endings) {
        if (!mg_ending_is_failure(ending))
            continue;
        size_t i = 0;
        while (i < count && !failed_alike(postmortem->job, groups[i].first, ending))
            i++;
        if (i == count && !is_independent(ending, first))
            continue;
        if (i == count && count < MOST_FAILURES)
            groups[count++].first = ending;
        int32_t world_rank = ending->rank->world_rank;
        mg_rankset_add(postmortem->arena, i < count ? &groups[i].ranks : &left_out, world_rank);
        mg_rankset_add(postmortem->arena, &failed, world_rank);
    }

    for (size_t i = 0; i < count; i++) {
        struct mg_finding *finding = mg_failure_add(postmortem, groups[i].first, &groups[i].ranks);
        size_t notes = finding->notes.count;
        mg_postmortem_explain_memory(postmortem->job, groups[i].first->rank, postmortem->findings,
                                     finding);
        finding->brief &= finding->kind == MG_FINDING_MPI_ERROR && finding->notes.count == notes;
        if (i == 0)
            mg_last_seen_add_others(postmortem, finding, &failed);
        if (i == 0 && left_out.spans.count)
            mg_findings_add_note(postmortem->findings, finding,
                                 "%s failed too, in yet other places",
                                 mg_rankset_phrase(postmortem->arena, &left_out));
    }
}

static bool is_anyone_in_mpi(const struct mg_postmortem *postmortem)
{
    MG_EACH (ending, postmortem->endings)
        MG_EACH (thread, ending->rank->threads)
            if (ending->kind != MG_ENDING_FINISHED && thread->activity != MG_ACTIVITY_OUTSIDE)
                return true;
    return false;
}

/* Whether the job has reached its end. If a rank then exits with a status other than 0, Open MPI's
   launcher ends all ranks, some of which are still leaving MPI_Finalize. The first rank to leave
   may be on a host whose monitor has gone. */
static bool has_reached_its_end(const struct mg_job *job)
{
    bool one_is_through = job->ranks.count < (size_t)job->world_size;
    MG_EACH (rank, job->ranks) {
        if (rank->phase < MG_PHASE_FINALIZE_CALLBACKS || job->hosts.items[rank->host].oom_kills)
            return false;
        one_is_through |= rank->phase == MG_PHASE_FINALIZED && rank->life == MG_LIFE_GONE;
    }
    return one_is_through;
}

static void read_endings(struct mg_postmortem *postmortem, struct mg_arena *scratch)
{
    const struct mg_job *job = postmortem->job;
    postmortem->endings.items = MG_NEW(scratch, struct mg_ending, job->ranks.count);
    MG_EACH (rank, job->ranks)
        postmortem->endings.items[postmortem->endings.count++] = mg_ending_of(job, rank);

    bool is_over = has_reached_its_end(job);
    MG_EACH (ending, postmortem->endings)
        if (is_over && mg_ending_is_from_outside(ending))
            ending->kind = MG_ENDING_FINISHED;

    /* An unrecorded exit with status 0 may come from a program that the rank started with exec. It
       is reported only if some rank is left waiting in MPI. */
    if (is_anyone_in_mpi(postmortem))
        return;
    MG_EACH (ending, postmortem->endings)
        if (ending->kind == MG_ENDING_EXIT && !ending->recorded && ending->status == 0)
            ending->kind = MG_ENDING_FINISHED;
}

static bool is_being_ended(const struct mg_postmortem *postmortem)
{
    bool signalled = false, living = false;
    MG_EACH (host, postmortem->job->hosts)
        signalled |= host->ending_signal != 0;
    MG_EACH (ending, postmortem->endings)
        living |= ending->kind == MG_ENDING_LIVING;
    return signalled && living;
}

static bool has_remark(const struct mg_host *host, const char *text)
{
    MG_EACH (remark, host->remarks)
        if (*remark && strcmp(*remark, text) == 0)
            return true;
    return false;
}

static bool has_remark_anywhere(const struct mg_job *job, const char *text)
{
    MG_EACH (host, job->hosts)
        if (has_remark(host, text))
            return true;
    return false;
}

/* Without its launcher a rank writes to broken pipes, and MPI fails or exits from a helper thread.
 */
static bool may_follow_launchers_end(const struct mg_ending *ending)
{
    if (!ending->recorded)
        return false;
    if (ending->kind == MG_ENDING_EXIT)
        return !(ending->death->flags & MG_DEATH_MAIN_THREAD);
    return may_be_consequence(ending) ||
           (ending->kind == MG_ENDING_CRASH && ending->signal == SIGPIPE);
}

static struct mg_outcome conclude(const struct mg_postmortem *postmortem)
{
    const struct mg_ending *failure = earliest(postmortem, mg_ending_is_failure);
    const struct mg_ending *outside = earliest(postmortem, mg_ending_is_from_outside);

    bool may_follow = failure && may_follow_launchers_end(failure);
    if (may_follow &&
        has_remark(&postmortem->job->hosts.items[failure->rank->host], MG_REMARK_ORPHANED)) {
        mg_outside_add_launcher_died(postmortem, failure);
        return (struct mg_outcome){ .kind = MG_OUTCOME_OUTSIDE };
    }
    if ((may_follow || (!failure && !outside)) &&
        has_remark_anywhere(postmortem->job, MG_REMARK_DESERTED)) {
        mg_outside_add_launcher_left(postmortem);
        return (struct mg_outcome){ .kind = MG_OUTCOME_OUTSIDE };
    }
    if (may_follow && has_remark_anywhere(postmortem->job, MG_REMARK_VANISHED)) {
        mg_outside_add_launcher_vanished(postmortem);
        return (struct mg_outcome){ .kind = MG_OUTCOME_OUTSIDE };
    }
    if (failure && !(outside && came_before(outside, failure))) {
        if (failure->kind == MG_ENDING_CRASH && (failure->death->flags & MG_DEATH_HANDLERS_OFF))
            return (struct mg_outcome){ .kind = MG_OUTCOME_UNREPORTED };
        add_failures(postmortem, failure);
        return (struct mg_outcome){ MG_OUTCOME_FAILURE, failure->rank };
    }
    if (!outside && !is_being_ended(postmortem))
        return (struct mg_outcome){ .kind = MG_OUTCOME_NONE };

    const struct mg_finding *finding = mg_outside_add(postmortem);
    if (finding->kind != MG_FINDING_OUT_OF_MEMORY)
        return (struct mg_outcome){ .kind = MG_OUTCOME_OUTSIDE };
    return (struct mg_outcome){
        MG_OUTCOME_FAILURE, mg_job_rank(postmortem->job, finding->culprits.spans.items[0].first)
    };
}

/* The usual case, in which a large job needs no table of endings. */
static bool is_all_alive(const struct mg_job *job)
{
    MG_EACH (host, job->hosts)
        if (host->ending_signal || has_remark(host, MG_REMARK_DESERTED))
            return false;
    MG_EACH (rank, job->ranks)
        if (mg_ending_of(job, rank).kind > MG_ENDING_FINISHED)
            return false;
    return true;
}

struct mg_outcome mg_postmortem_find(const struct mg_job *job, struct mg_findings *findings)
{
    struct mg_postmortem postmortem = { .job = job,
                                        .findings = findings,
                                        .arena = &findings->arena };
    struct mg_arena scratch = { 0 };

    if (is_all_alive(job))
        return (struct mg_outcome){ .kind = MG_OUTCOME_NONE };
    read_endings(&postmortem, &scratch);
    struct mg_outcome outcome = conclude(&postmortem);
    mg_arena_free(&scratch);
    return outcome;
}
