/* Makes one job of what several snapshot files held. Monitor or offline. */
#include "snapshot/file/file.h"

#include <stdlib.h>
#include <string.h>

/* By world rank, and among copies of one rank the most trusted first. */
static int compare_ranks(const void *a, const void *b, void *context)
{
    const struct mg_rank *first = a, *second = b;
    const struct mg_job *job = context;

    if (first->world_rank != second->world_rank)
        return first->world_rank < second->world_rank ? -1 : 1;
    if (first->host == second->host)
        return 0;

    bool first_recovered = job->hosts.items[first->host].recovered;
    if (first_recovered != job->hosts.items[second->host].recovered)
        return first_recovered ? 1 : -1;
    return first->host > second->host ? -1 : 1;
}

static void sort_ranks(struct mg_job *job)
{
    struct mg_rank *ranks = job->ranks.items;
    size_t kept = 1;

    while (kept < job->ranks.count && ranks[kept - 1].world_rank < ranks[kept].world_rank)
        kept++;
    if (kept >= job->ranks.count)
        return;
    qsort_r(ranks, job->ranks.count, sizeof *ranks, compare_ranks, job);
    kept = 1;
    for (size_t i = 1; i < job->ranks.count; i++)
        if (ranks[i].world_rank != ranks[kept - 1].world_rank)
            ranks[kept++] = ranks[i];
    job->ranks.count = kept;
}

/* Indices of hosts by name, and under one name those that answered first. */
static int compare_hosts(const void *a, const void *b, void *context)
{
    const struct mg_host *hosts = context;
    const struct mg_host *first = &hosts[*(const uint32_t *)a];
    const struct mg_host *second = &hosts[*(const uint32_t *)b];
    int order = strcmp(first->name, second->name);

    return order ? order : first->silent - second->silent;
}

/* A file may call a host silent whose own file came later, or that another file calls silent. */
static void drop_outdated_silence(struct mg_job *job)
{
    struct mg_host *hosts = job->hosts.items;
    struct mg_arena scratch = { 0 };
    size_t count = job->hosts.count;
    uint32_t *by_name = MG_NEW(&scratch, uint32_t, count);
    uint32_t *new_index = MG_NEW(&scratch, uint32_t, count);
    bool *outdated = MG_NEW(&scratch, bool, count);

    for (uint32_t i = 0; i < count; i++)
        by_name[i] = i;
    qsort_r(by_name, count, sizeof *by_name, compare_hosts, hosts);
    for (size_t i = 1; i < count; i++)
        outdated[by_name[i]] = hosts[by_name[i]].silent &&
                               strcmp(hosts[by_name[i]].name, hosts[by_name[i - 1]].name) == 0;
    MG_EACH (rank, job->ranks)
        outdated[rank->host] = false;

    job->hosts.count = 0;
    for (size_t i = 0; i < count; i++) {
        new_index[i] = (uint32_t)job->hosts.count;
        if (!outdated[i])
            hosts[job->hosts.count++] = hosts[i];
    }
    MG_EACH (rank, job->ranks)
        rank->host = new_index[rank->host];
    mg_arena_free(&scratch);
}

/* Groups of ranks open MPI sessions at different times, even after MPI_Finalize. So once one rank
   has a session, any living rank may still communicate after its MPI_Finalize. */
static void spread_sessions(struct mg_job *job)
{
    bool any = false;

    MG_EACH (rank, job->ranks)
        any |= rank->uses_sessions;
    MG_EACH (rank, job->ranks)
        rank->uses_sessions |=
            any && rank->phase == MG_PHASE_FINALIZED && rank->life != MG_LIFE_GONE;
}

void mg_snapshot_finish(struct mg_job *job)
{
    bool any_silent = false;

    sort_ranks(job);
    spread_sessions(job);
    MG_EACH (host, job->hosts)
        any_silent |= host->silent;
    if (any_silent)
        drop_outdated_silence(job);
}
