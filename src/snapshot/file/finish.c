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

static uint32_t *mention_of(struct mg_arena *arena, struct mg_idmap *names, const char *name)
{
    return mg_idmap_at(arena, names, mg_hash_bytes(0, name, strlen(name)));
}

/* A file may call a host silent whose own file came later, or that another file calls silent. */
static void drop_outdated_silence(struct mg_job *job)
{
    struct mg_host *hosts = job->hosts.items;
    struct mg_arena scratch = { 0 };
    struct mg_idmap names = { 0 };
    size_t count = job->hosts.count;
    uint32_t *new_index = MG_NEW(&scratch, uint32_t, count);
    bool *has_ranks = MG_NEW(&scratch, bool, count);

    MG_EACH (host, job->hosts)
        if (!host->silent)
            *mention_of(&scratch, &names, host->name) = 1;
    MG_EACH (rank, job->ranks)
        has_ranks[rank->host] = true;

    job->hosts.count = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_new = (*mention_of(&scratch, &names, hosts[i].name))++ == 0;
        new_index[i] = (uint32_t)job->hosts.count;
        if (is_new || !hosts[i].silent || has_ranks[i])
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
