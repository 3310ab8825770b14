/* Reads the trail of a rank that stands still. Monitor or offline. */
#include "snapshot/reader/trail.h"

/* The trails of a whole job take at most 64 MiB. Very short ones would show no habit. */
enum { MOST_STEPS_IN_JOB = 1 << 21, LEAST_STEPS = 64 };

static bool has_moved(const struct mg_trail *trail, uint64_t count)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return __atomic_load_n(&trail->count, __ATOMIC_ACQUIRE) != count;
}

/* The rank may be overwriting its oldest step. */
static size_t most_kept(const struct mg_job *job)
{
    size_t share = MOST_STEPS_IN_JOB / (size_t)(job->world_size > 0 ? job->world_size : 1);

    return share < MG_TRAIL_STEPS - 1 ? share : MG_TRAIL_STEPS - 1;
}

bool mg_trail_is_whole(const struct mg_job *job, const struct mg_rank *rank)
{
    return rank->trail.count > 0 && rank->trail.count < most_kept(job);
}

void mg_trail_read(struct mg_site_reader *sites, struct mg_rank *rank, const struct mg_trail *trail,
                   uint64_t count, const struct mg_op *unlisted)
{
    struct mg_job *job = sites->job;
    size_t kept = most_kept(job);

    if (kept < LEAST_STEPS || has_moved(trail, count))
        return;
    kept -= unlisted != NULL;
    kept = kept < count ? kept : count;
    struct mg_step *steps = MG_NEW(&job->arena, struct mg_step, kept + 1);
    for (size_t i = 0; i < kept; i++)
        steps[i] = trail->steps[(count - kept + i) % MG_TRAIL_STEPS];
    if (has_moved(trail, count))
        return;
    rank->trail.items = steps;
    rank->trail.count = kept;
    MG_EACH (step, rank->trail)
        step->site = mg_sites_read(sites, step->site, step->call);
    if (unlisted)
        steps[rank->trail.count++] = mg_step_of(unlisted);
}
