/* Where ranks were when the job ended. Monitor or offline. */
#include "postmortem/fate.h"

#include "calls/calls.h"

/* One that is in MPI says most. */
static const struct mg_thread *telling_thread(const struct mg_rank *rank)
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
        return "stopped";
    if (thread->stack.frames.count)
        return thread->doing ? thread->doing : "outside MPI";
    if (thread->call.call)
        return mg_arena_printf(arena, "after %s", mg_call_name(thread->call.call));
    return "outside MPI";
}

static struct mg_site site_of(const struct mg_inquest *inquest, const struct mg_rank *rank)
{
    struct mg_arena *arena = inquest->arena;
    struct mg_site site = { .ranks = mg_rankset_of(arena, rank->world_rank),
                            .role = MG_SITE_ELSEWHERE,
                            .state = "outside MPI" };
    const struct mg_thread *thread = telling_thread(rank);
    if (!thread)
        return site;

    site.location = mg_job_thread_location(inquest->job, thread);
    if (thread->activity == MG_ACTIVITY_OUTSIDE) {
        site.state = state_outside(arena, rank, thread);
        return site;
    }
    bool polling = thread->activity == MG_ACTIVITY_POLLING && thread->missed.count;
    site.role = MG_SITE_WAITING;
    site.call = polling ? thread->missed.items[0].call : thread->call.call;
    site.state =
        mg_arena_printf(arena, "%s %s", polling ? "polling" : "in", mg_call_name(site.call));
    return site;
}

static struct mg_site last_seen(const struct mg_inquest *inquest, const struct mg_rank *rank)
{
    struct mg_site site = site_of(inquest, rank);
    const struct mg_thread *thread = telling_thread(rank);

    /* A stack that no longer holds the program's frames has led to the latest call's line. */
    if (thread && site.role == MG_SITE_ELSEWHERE && site.location == thread->call.site &&
        thread->call.call)
        site.state = mg_arena_printf(inquest->arena, "after %s", mg_call_name(thread->call.call));
    site.role = MG_SITE_FAILED;
    site.state = mg_arena_printf(inquest->arena, "last seen %s", site.state);
    return site;
}

void mg_whereabouts_add_last_seen(const struct mg_inquest *inquest, struct mg_finding *finding)
{
    MG_EACH (fate, inquest->fates) {
        if (!mg_rankset_has(&finding->culprits, fate->rank->world_rank))
            continue;
        struct mg_site site = last_seen(inquest, fate->rank);
        mg_findings_add_site(inquest->findings, finding, &site);
    }
}

void mg_whereabouts_add_others(const struct mg_inquest *inquest, struct mg_finding *finding,
                               const struct mg_rankset *culprits)
{
    MG_EACH (fate, inquest->fates) {
        if (fate->kind == MG_FATE_FINISHED || mg_rankset_has(culprits, fate->rank->world_rank))
            continue;
        struct mg_site site = site_of(inquest, fate->rank);
        mg_findings_add_site(inquest->findings, finding, &site);
        mg_rankset_add(inquest->arena, &finding->victims, fate->rank->world_rank);
    }
}
