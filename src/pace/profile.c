/* Where the whole job's time went. Monitor or offline. */
#include "pace/profile.h"

#include "base/hash.h"
#include "snapshot/model/path.h"

#include <stdlib.h>

#define DEVIATIONS_FOR_95_PERCENT 1.96

float mg_profile_rank_waiting(const struct mg_rank *rank)
{
    const struct mg_rank_pace *pace = rank->process.pace;

    if (!pace || !pace->seen_ms || pace->waited_ms > pace->seen_ms)
        return MG_SHARE_UNKNOWN;
    return (float)((double)pace->waited_ms / (double)pace->seen_ms);
}

float mg_profile_waiting(const struct mg_job *job, const struct mg_rankset *ranks)
{
    double sum = 0, count = 0;

    MG_EACH (span, ranks->spans) {
        for (int32_t world_rank = span->first; world_rank <= span->last; world_rank++) {
            const struct mg_rank *rank = mg_job_rank(job, world_rank);
            float waiting = rank ? mg_profile_rank_waiting(rank) : MG_SHARE_UNKNOWN;
            sum += waiting >= 0 ? waiting : 0;
            count += waiting >= 0;
        }
    }
    return count > 0 ? (float)(sum / count) : MG_SHARE_UNKNOWN;
}

static int largest_share_first(const void *a, const void *b)
{
    const struct mg_profile_site *first = a, *second = b;

    return (first->share < second->share) - (first->share > second->share);
}

/* Paths that read the same are one site. The index knows it both by their ids and by their key. */
static struct mg_profile_site *site_for(struct mg_arena *arena, struct mg_profile *profile,
                                        struct mg_idmap *index, const struct mg_site_share *share)
{
    uint64_t id = mg_hash_extend(share->site, share->call);
    uint32_t place = mg_idmap_get(index, id);

    if (!place) {
        uint64_t key = mg_path_key(&profile->timeline.job->locations, share->site);
        uint32_t *known = mg_idmap_at(arena, index, mg_hash_extend(key, share->call));
        if (!*known) {
            *MG_PUSH(arena, profile->sites) =
                (struct mg_profile_site){ .location = share->site, .call = share->call };
            *known = (uint32_t)profile->sites.count;
        }
        place = *known;
        *mg_idmap_at(arena, index, id) = place;
    }
    return &profile->sites.items[place - 1];
}

static void find_sites(struct mg_arena *arena, const struct mg_job *job, struct mg_profile *profile)
{
    struct mg_idmap index = { 0 };

    MG_EACH (rank, job->ranks) {
        if (mg_profile_rank_waiting(rank) < 0)
            continue;
        MG_EACH (share, rank->process.shares) {
            if (!share->waited_ms || share->waited_ms > rank->process.pace->seen_ms)
                continue;
            struct mg_profile_site *site = site_for(arena, profile, &index, share);
            site->ranks += site->latest_rank != rank;
            site->latest_rank = rank;
            site->share += (double)share->waited_ms / (double)rank->process.pace->seen_ms /
                           (double)profile->ranks;
        }
    }
    if (profile->sites.count > 1)
        qsort(profile->sites.items, profile->sites.count, sizeof *profile->sites.items,
              largest_share_first);
    if (profile->sites.count > MG_PROFILE_SITES)
        profile->sites.count = MG_PROFILE_SITES;
}

static void add_rank(struct mg_profile *profile, const struct mg_rank *rank, float waiting)
{
    uint64_t peak_bytes = rank->process.pace->peak_resident_bytes;

    if (profile->ranks++ == 0)
        profile->least_waiting = profile->most_waiting = profile->largest = rank;
    if (waiting < mg_profile_rank_waiting(profile->least_waiting))
        profile->least_waiting = rank;
    if (waiting > mg_profile_rank_waiting(profile->most_waiting))
        profile->most_waiting = rank;
    if (peak_bytes > profile->largest->process.pace->peak_resident_bytes)
        profile->largest = rank;
    profile->total_peak_bytes += peak_bytes;
    profile->waiting += waiting;
}

/* With equal work, every rank would wait only as much as the busiest one does.
   A difference that chance explains saves nothing. */
static double saving_of(const struct mg_profile *profile)
{
    double least = mg_profile_rank_waiting(profile->least_waiting);
    double saving = profile->waiting - least;
    struct mg_spread spread = { profile->ranks, (float)least, (float)profile->waiting };

    return profile->roots.count || mg_spread_is_uneven(spread, profile->samples) ? saving : 0;
}

struct mg_profile mg_profile_of(struct mg_arena *arena, const struct mg_job *job)
{
    struct mg_profile profile = { .timeline = mg_timeline_of(job) };
    if (profile.timeline.count == 0)
        return profile;

    struct mg_arena scratch = { 0 };
    float *waiting = MG_NEW(&scratch, float, job->ranks.count);
    for (size_t i = 0; i < job->ranks.count; i++)
        if ((waiting[i] = mg_profile_rank_waiting(&job->ranks.items[i])) >= 0)
            add_rank(&profile, &job->ranks.items[i], waiting[i]);
    if (profile.ranks > 0) {
        profile.waiting /= (double)profile.ranks;
        profile.samples = mg_window_sum((struct mg_time_window){ 0, profile.timeline.count },
                                        profile.timeline.samples);
        profile.error =
            DEVIATIONS_FOR_95_PERCENT * mg_share_deviation(profile.waiting, profile.samples);
        profile.roots = mg_roots_find(arena, job, waiting, profile.samples, false);
        profile.saving = saving_of(&profile);
        find_sites(arena, job, &profile);
    }
    mg_arena_free(&scratch);
    return profile;
}
