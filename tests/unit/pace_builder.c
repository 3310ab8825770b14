/* Gives a built job the samples of a run. */
#include "pace_builder.h"

#include <signal.h>

enum { CALLS_PER_S = 100, SAMPLES_PER_S = 10 };

static void place(struct mg_job *job, struct mg_rank *rank, int32_t ranks_per_host,
                  uint64_t interval_ms)
{
    rank->host = (uint32_t)(rank->world_rank / ranks_per_host);
    if (rank->host == job->hosts.count)
        MG_PUSH(&job->arena, job->hosts)->name =
            mg_arena_printf(&job->arena, "node%02u", 7 + rank->host);

    struct mg_host *host = &job->hosts.items[rank->host];
    while (host->intervals.count < BUILD_INTERVALS)
        *MG_PUSH(&job->arena, host->intervals) =
            (struct mg_interval){ interval_ms, interval_ms * SAMPLES_PER_S / 1000, 0 };
    MG_EACH (interval, host->intervals)
        interval->calls += interval_ms * CALLS_PER_S / 1000;
}

struct mg_job *build_paced_job(int32_t world_size, int32_t ranks_per_host, uint64_t interval_ms,
                               uint8_t percent)
{
    struct mg_job *job = build_job(world_size);
    uint64_t seen_ms = BUILD_INTERVALS * interval_ms;

    MG_EACH (rank, job->ranks) {
        place(job, rank, ranks_per_host, interval_ms);
        build_still(job, rank->world_rank, 0);
        rank->process.pace = MG_NEW(&job->arena, struct mg_rank_pace, 1);
        *rank->process.pace = (struct mg_rank_pace){ .seen_ms = seen_ms,
                                                     .calls = seen_ms * CALLS_PER_S / 1000,
                                                     .longest_pause_ms = 100,
                                                     .peak_resident_bytes = 100 << 20 };
        build_waiting(job, rank->world_rank, 0, percent);
    }
    return job;
}

void build_waiting(struct mg_job *job, int32_t world_rank, size_t first_interval, uint8_t percent)
{
    struct mg_rank *rank = build_rank(job, world_rank);
    struct mg_rank_pace *pace = rank->process.pace;
    uint64_t sum = 0;

    memset(pace->waiting + first_interval, percent, BUILD_INTERVALS - first_interval);
    for (size_t i = 0; i < BUILD_INTERVALS; i++)
        sum += pace->waiting[i];
    pace->waited_ms = pace->seen_ms * sum / BUILD_INTERVALS / 100;
    MG_EACH (share, rank->process.shares)
        share->waited_ms = pace->waited_ms / rank->process.shares.count;
}

void build_slowdown(struct mg_job *job, size_t first_interval, uint64_t factor)
{
    MG_EACH (host, job->hosts)
        for (size_t i = first_interval; i < BUILD_INTERVALS; i++)
            host->intervals.items[i].calls /= factor;
}

struct mg_site_share *build_share(struct mg_job *job, int32_t world_rank, struct mg_op op)
{
    struct mg_process *process = &build_rank(job, world_rank)->process;
    struct mg_site_share *added = MG_PUSH(&job->arena, process->shares);

    *added = (struct mg_site_share){
        .site = op.site,
        .comm_id = op.comm_id,
        .recent_ms = 1000,
        .peer = op.peer,
        .call = op.call,
        .awaited = op.kind == MG_OP_WAIT_ALL                                ? MG_AWAITED_PARTNERS
                   : mg_op_is_collective(op.kind) || op.peer == MG_PEER_ANY ? MG_AWAITED_MEMBERS
                                                                            : MG_AWAITED_PEER,
    };
    MG_EACH (share, process->shares)
        share->waited_ms = process->pace->waited_ms / process->shares.count;
    return added;
}

struct mg_sightings *build_sightings(struct mg_job *job, int32_t world_rank, uint64_t location,
                                     uint32_t count)
{
    struct mg_process *process = &build_rank(job, world_rank)->process;

    if (!process->sightings)
        process->sightings = MG_NEW(&job->arena, struct mg_sightings, 1);
    while (count-- > 0)
        process->sightings->spots[process->sightings->spot_count++].location = location;
    process->sightings->service = (struct mg_host_service){ .span_ms = 10000, .run_ms = 10000 };
    return process->sightings;
}

void build_time_limit(struct mg_job *job)
{
    MG_EACH (rank, job->ranks) {
        rank->life = MG_LIFE_GONE;
        rank->process.wait_status = SIGTERM;
    }
}
