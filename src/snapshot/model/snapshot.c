/* Look-ups in a job. Monitor or offline. */
#include "snapshot/model/snapshot.h"

const struct mg_rank *mg_job_rank(const struct mg_job *job, int32_t world_rank)
{
    const struct mg_rank *ranks = job->ranks.items;
    size_t low = 0, high = job->ranks.count;

    if (world_rank < 0)
        return NULL;
    if ((size_t)world_rank < high && ranks[world_rank].world_rank == world_rank)
        return &ranks[world_rank];
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranks[middle].world_rank == world_rank)
            return &ranks[middle];
        if (ranks[middle].world_rank < world_rank)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static uint64_t recorded_site(const struct mg_thread *thread)
{
    if (thread->activity == MG_ACTIVITY_POLLING && thread->missed.count > 0)
        return thread->missed.items[0].site;
    return thread->call.site;
}

uint64_t mg_job_thread_location(const struct mg_job *job, const struct mg_thread *thread)
{
    uint64_t site = recorded_site(thread);
    const struct mg_location *location = mg_locations_find(&job->locations, site);

    /* The stack of a polling thread is anywhere in its loop, and any stack is younger than the
       record. The call is what the verdict is about. */
    if (thread->activity != MG_ACTIVITY_OUTSIDE && location &&
        location->owner == MG_OWNER_APPLICATION)
        return site;
    return mg_locations_pick(&job->locations, thread->stack.frames.items,
                             thread->stack.frames.count, site);
}
