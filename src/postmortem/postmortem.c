/* Decides which death came first, and which merely followed. Monitor or offline.

   A rank that records its failure then waits for the report, so nothing can follow from its death
   until it is released. Whatever fails before that is a failure in its own right. */
#include "postmortem/fate.h"
#include "postmortem/memory.h"

#include <signal.h>
#include <string.h>

enum {
    MOST_FAILURES = 4,

    /* A peer notices a kill at once, and its error may carry the earlier time. */
    KILL_NOTICED_LATE_MS = 50,

    /* A launcher answers a silent crash so fast that its kills may carry the earlier time. */
    CRASH_NOTICED_LATE_MS = 100,
};

struct group {
    const struct mg_fate *first;
    struct mg_rankset ranks;
};

/* An error that does not blame the rank's own call may be the echo of another rank's trouble. */
static bool may_be_echo(const struct mg_fate *fate)
{
    return fate->kind == MG_FATE_MPI_ERROR &&
           !(fate->death->flags & (MG_DEATH_BAD_ARGUMENT | MG_DEATH_TRUNCATED));
}

static bool is_earlier(const struct mg_fate *a, const struct mg_fate *b)
{
    if (!a->at_ns || !b->at_ns)
        return a->at_ns != 0;

    /* MPI passes a collective's error on before it tells the rank that met it. */
    if (a->kind == MG_FATE_MPI_ERROR && b->kind == MG_FATE_MPI_ERROR &&
        may_be_echo(a) != may_be_echo(b) && a->death->call == b->death->call)
        return may_be_echo(b);
    return a->at_ns < b->at_ns;
}

static const struct mg_fate *earliest(const struct mg_inquest *inquest,
                                      bool (*counts)(const struct mg_fate *))
{
    const struct mg_fate *found = NULL;
    MG_EACH (fate, inquest->fates)
        if (counts(fate) && (!found || is_earlier(fate, found)))
            found = fate;
    return found;
}

static bool is_still_waiting(const struct mg_fate *failure)
{
    return failure->recorded && !failure->death->released_at_ns &&
           failure->rank->life != MG_LIFE_GONE;
}

static bool came_before(const struct mg_fate *outside, const struct mg_fate *failure)
{
    if (!outside->at_ns || !failure->at_ns)
        return is_still_waiting(failure) && !(failure->death->flags & MG_DEATH_HELD);
    if (!failure->recorded)
        return outside->at_ns + CRASH_NOTICED_LATE_MS * MG_NS_PER_MS < failure->at_ns;
    uint64_t released_at_ns = failure->death->released_at_ns;
    return outside->at_ns < failure->at_ns + KILL_NOTICED_LATE_MS * MG_NS_PER_MS &&
           (!released_at_ns || outside->at_ns < released_at_ns);
}

static bool failed_alike(const struct mg_job *job, const struct mg_fate *a, const struct mg_fate *b)
{
    return a->kind == b->kind && a->recorded == b->recorded && a->signal == b->signal &&
           may_be_echo(a) == may_be_echo(b) &&
           mg_locations_same_line(&job->locations, a->location, b->location);
}

static bool is_independent(const struct mg_fate *fate, const struct mg_fate *first)
{
    if (!fate->recorded || may_be_echo(fate))
        return false;
    return is_still_waiting(first) || fate->at_ns < first->death->released_at_ns;
}

static void add_failures(const struct mg_inquest *inquest, const struct mg_fate *first)
{
    struct group groups[MOST_FAILURES] = { { .first = first } };
    size_t count = 1;
    struct mg_rankset failed = { 0 }, left_out = { 0 };
    MG_EACH (fate, inquest->fates) {
        if (!mg_fate_is_failure(fate))
            continue;
        size_t i = 0;
        while (i < count && !failed_alike(inquest->job, groups[i].first, fate))
            i++;
        if (i == count && !is_independent(fate, first))
            continue;
        if (i == count && count < MOST_FAILURES)
            groups[count++].first = fate;
        int32_t world_rank = fate->rank->world_rank;
        mg_rankset_add(inquest->arena, i < count ? &groups[i].ranks : &left_out, world_rank);
        mg_rankset_add(inquest->arena, &failed, world_rank);
    }

    for (size_t i = 0; i < count; i++) {
        struct mg_finding *finding = mg_failure_add(inquest, groups[i].first, &groups[i].ranks);
        mg_postmortem_explain_memory(inquest->job, groups[i].first->rank, inquest->findings,
                                     finding);
        if (i == 0)
            mg_whereabouts_add_others(inquest, finding, &failed);
        if (i == 0 && left_out.spans.count)
            mg_findings_add_note(inquest->findings, finding, "%s failed too, in yet other places",
                                 mg_rankset_phrase(inquest->arena, &left_out));
    }
}

static bool is_anyone_in_mpi(const struct mg_inquest *inquest)
{
    MG_EACH (fate, inquest->fates)
        MG_EACH (thread, fate->rank->threads)
            if (fate->kind != MG_FATE_FINISHED && thread->activity != MG_ACTIVITY_OUTSIDE)
                return true;
    return false;
}

/* Open MPI's launcher answers a status other than 0 by ending all ranks, some of which are still on
   their way out of MPI_Finalize. The first to leave may be on a host whose monitor has gone. */
static bool has_run_its_course(const struct mg_job *job)
{
    bool one_is_through = job->ranks.count < (size_t)job->world_size;
    MG_EACH (rank, job->ranks) {
        if (rank->phase < MG_PHASE_FINALIZE_CALLBACKS || job->hosts.items[rank->host].oom_kills)
            return false;
        one_is_through |= rank->phase == MG_PHASE_FINALIZED && rank->life == MG_LIFE_GONE;
    }
    return one_is_through;
}

static void read_fates(struct mg_inquest *inquest, struct mg_arena *scratch)
{
    const struct mg_job *job = inquest->job;
    inquest->fates.items = MG_NEW(scratch, struct mg_fate, job->ranks.count);
    MG_EACH (rank, job->ranks)
        inquest->fates.items[inquest->fates.count++] = mg_fate_of(job, rank);

    bool is_over = has_run_its_course(job);
    MG_EACH (fate, inquest->fates)
        if (is_over && mg_fate_is_from_outside(fate))
            fate->kind = MG_FATE_FINISHED;

    /* Status 0 and no word may be a program that the rank went on to exec. It is worth a report
       only if somebody is left in MPI. */
    if (is_anyone_in_mpi(inquest))
        return;
    MG_EACH (fate, inquest->fates)
        if (fate->kind == MG_FATE_EXIT && !fate->recorded && fate->status == 0)
            fate->kind = MG_FATE_FINISHED;
}

static bool is_being_ended(const struct mg_inquest *inquest)
{
    bool signalled = false, living = false;
    MG_EACH (host, inquest->job->hosts)
        signalled |= host->ending_signal != 0;
    MG_EACH (fate, inquest->fates)
        living |= fate->kind == MG_FATE_LIVING;
    return signalled && living;
}

static bool has_remark(const struct mg_job *job, const struct mg_rank *rank, const char *text)
{
    MG_EACH (remark, job->hosts.items[rank->host].remarks)
        if (*remark && strcmp(*remark, text) == 0)
            return true;
    return false;
}

/* Without its launcher a rank writes to broken pipes, and MPI fails or exits from a helper thread.
 */
static bool may_follow_launchers_end(const struct mg_fate *fate)
{
    if (!fate->recorded)
        return false;
    if (fate->kind == MG_FATE_EXIT)
        return !(fate->death->flags & MG_DEATH_MAIN_THREAD);
    return may_be_echo(fate) || (fate->kind == MG_FATE_CRASH && fate->signal == SIGPIPE);
}

static struct mg_postmortem conclude(const struct mg_inquest *inquest)
{
    const struct mg_fate *failure = earliest(inquest, mg_fate_is_failure);
    const struct mg_fate *outside = earliest(inquest, mg_fate_is_from_outside);

    bool may_follow = failure && may_follow_launchers_end(failure);
    if (may_follow && has_remark(inquest->job, failure->rank, MG_REMARK_ORPHANED)) {
        mg_outside_add_orphans(inquest, failure);
        return (struct mg_postmortem){ .outcome = MG_OUTCOME_OUTSIDE };
    }
    if (may_follow && has_remark(inquest->job, failure->rank, MG_REMARK_DESERTED)) {
        mg_outside_add_deserted(inquest);
        return (struct mg_postmortem){ .outcome = MG_OUTCOME_OUTSIDE };
    }
    if (failure && !(outside && came_before(outside, failure))) {
        if (failure->kind == MG_FATE_CRASH && (failure->death->flags & MG_DEATH_HANDLERS_OFF))
            return (struct mg_postmortem){ .outcome = MG_OUTCOME_UNREPORTED };
        add_failures(inquest, failure);
        return (struct mg_postmortem){ MG_OUTCOME_FAILURE, failure->rank };
    }
    if (!outside && !is_being_ended(inquest))
        return (struct mg_postmortem){ .outcome = MG_OUTCOME_NONE };

    const struct mg_finding *finding = mg_outside_add(inquest);
    if (finding->kind != MG_FINDING_OUT_OF_MEMORY)
        return (struct mg_postmortem){ .outcome = MG_OUTCOME_OUTSIDE };
    return (struct mg_postmortem){
        MG_OUTCOME_FAILURE, mg_job_rank(inquest->job, finding->culprits.spans.items[0].first)
    };
}

/* The usual case, in which a large job need not pay for a table of fates. */
static bool is_all_alive(const struct mg_job *job)
{
    MG_EACH (host, job->hosts)
        if (host->ending_signal)
            return false;
    MG_EACH (rank, job->ranks)
        if (mg_fate_of(job, rank).kind > MG_FATE_FINISHED)
            return false;
    return true;
}

struct mg_postmortem mg_postmortem_find(const struct mg_job *job, struct mg_findings *findings)
{
    struct mg_inquest inquest = { .job = job, .findings = findings, .arena = &findings->arena };
    struct mg_arena scratch = { 0 };

    if (is_all_alive(job))
        return (struct mg_postmortem){ .outcome = MG_OUTCOME_NONE };
    read_fates(&inquest, &scratch);
    struct mg_postmortem postmortem = conclude(&inquest);
    mg_arena_free(&scratch);
    return postmortem;
}
