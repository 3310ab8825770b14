/* Adds to a finding the sites where ranks were last seen. Monitor or offline. */
#include "postmortem/ending.h"

#include "calls/calls.h"
#include "findings/phrases.h"

/* The first thread that is in MPI, or else the first thread; null if there is none. */
static const struct mg_thread *thread_to_show(const struct mg_rank *rank)
{
    MG_EACH (thread, rank->threads)
        if (thread->activity != MG_ACTIVITY_OUTSIDE)
            return thread;
    return rank->threads.count ? &rank->threads.items[0] : NULL;
}

static const char *state_outside(struct mg_arena *arena, const struct mg_rank *rank,
                                 const struct mg_thread *thread)
{
    if (rank->life == MG_LIFE_STOPPED)
        return mg_phrase_not_running(rank);
    if (thread->stack.frames.count)
        return thread->doing ? thread->doing : MG_PHRASE_OUTSIDE_MPI;
    if (thread->call.call)
        return mg_arena_printf(arena, "after %s", mg_call_name(thread->call.call));
    return MG_PHRASE_OUTSIDE_MPI;
}

static struct mg_site site_of(const struct mg_postmortem *postmortem, const struct mg_rank *rank)
{
    struct mg_arena *arena = postmortem->arena;
    struct mg_site site = { .ranks = mg_rankset_of(arena, rank->world_rank),
                            .role = MG_SITE_ELSEWHERE,
                            .state = MG_PHRASE_OUTSIDE_MPI };
    const struct mg_thread *thread = thread_to_show(rank);
    if (!thread)
        return site;

    site.location = mg_job_thread_location(postmortem->job, thread);
    if (thread->activity == MG_ACTIVITY_OUTSIDE) {
        site.state = state_outside(arena, rank, thread);
        return site;
    }
    site.role = MG_SITE_WAITING;
    site.call = mg_thread_waiting_call(thread)->call;
    site.state = mg_phrase_wait(arena, thread, false);
    return site;
}

static struct mg_site last_seen(const struct mg_postmortem *postmortem, const struct mg_rank *rank)
{
    struct mg_site site = site_of(postmortem, rank);
    const struct mg_thread *thread = thread_to_show(rank);

    /* If the stack has no frame of the program, the location is that of the latest MPI call. */
    if (thread && site.role == MG_SITE_ELSEWHERE && site.location == thread->call.site &&
        thread->call.call)
        site.state =
            mg_arena_printf(postmortem->arena, "after %s", mg_call_name(thread->call.call));
    site.role = MG_SITE_FAILED;
    site.state = mg_arena_printf(postmortem->arena, "last seen %s", site.state);
    return site;
}

void mg_last_seen_add_culprits(const struct mg_postmortem *postmortem, struct mg_finding *finding)
{
    MG_EACH (ending, postmortem->endings) {
        if (!mg_rankset_has(&finding->culprits, ending->rank->world_rank))
            continue;
        struct mg_site site = last_seen(postmortem, ending->rank);
        mg_findings_add_site(postmortem->findings, finding, &site);
    }
}

void mg_last_seen_add_others(const struct mg_postmortem *postmortem, struct mg_finding *finding,
                             const struct mg_rankset *culprits)
{
    MG_EACH (ending, postmortem->endings) {
        if (ending->kind == MG_ENDING_FINISHED ||
            mg_rankset_has(culprits, ending->rank->world_rank))
            continue;
        struct mg_site site = site_of(postmortem, ending->rank);
        mg_findings_add_site(postmortem->findings, finding, &site);
        mg_rankset_add(postmortem->arena, &finding->victims, ending->rank->world_rank);
    }
}
