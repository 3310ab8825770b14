/* Look-ups in a job. Monitor or offline. */
#include "snapshot/model/snapshot.h"

#include <stdlib.h>

static int compare_with_rank(const void *world_rank, const void *rank)
{
    return *(const int32_t *)world_rank - ((const struct mg_rank *)rank)->world_rank;
}

const struct mg_rank *mg_job_rank(const struct mg_job *job, int32_t world_rank)
{
    const struct mg_rank *ranks = job->ranks.items;

    if (world_rank < 0 || job->ranks.count == 0)
        return NULL;

    /* If no rank is absent, the index is known without a look at the rank, which is far away. */
    size_t count = job->ranks.count;
    if ((size_t)world_rank < count && ((size_t)ranks[count - 1].world_rank == count - 1 ||
                                       ranks[world_rank].world_rank == world_rank))
        return &ranks[world_rank];
    return bsearch(&world_rank, ranks, job->ranks.count, sizeof *ranks, compare_with_rank);
}

uint64_t mg_rank_peak_resident_bytes(const struct mg_rank *rank)
{
    uint64_t most = 0;

    MG_EACH (sample, rank->process.samples)
        most = sample->resident_bytes > most ? sample->resident_bytes : most;
    return most;
}

uint64_t mg_job_thread_location(const struct mg_job *job, const struct mg_thread *thread)
{
    uint64_t site = mg_thread_waiting_call(thread)->site;

    /* The stack of a polling thread is anywhere in its loop, and any stack is younger than the
       record. The call is what the verdict is about. */
    if (thread->activity != MG_ACTIVITY_OUTSIDE &&
        mg_locations_is_application(&job->locations, site))
        return site;
    return mg_locations_pick(&job->locations, thread->stack.frames.items,
                             thread->stack.frames.count, site);
}
