/* Finds the ranks that keep the others waiting in MPI_Init. Monitor only. */
#include "sampler/unstarted.h"

#include "base/text.h"
#include "record/siblings.h"

#include <stdio.h>
#include <stdlib.h>

enum { LEAST_WAIT_MS = 2000, MOST_ANCESTORS = 8, ENVIRONMENT_BYTES = 256 << 10 };

struct search {
    struct mg_job *job;
    char *environment; /* of the process that was read last */
    size_t environment_bytes;
    const char *rank_variable;
    char job_name[256]; /* of a launcher that may run several jobs; or empty */
    bool *is_present;   /* by world rank */
    bool has_stranger;  /* a child that may be a rank, or about to become one */
};

static void read_environment(struct search *search, int32_t pid)
{
    search->environment_bytes =
        mg_proc_read(search->environment, ENVIRONMENT_BYTES, "/proc/%d/environ", pid);
}

/* Empty if it is not set. */
static const char *variable(const struct search *search, const char *name)
{
    const char *end = search->environment + search->environment_bytes;

    for (const char *entry = search->environment; entry < end; entry += strlen(entry) + 1)
        if (strncmp(entry, name, strlen(name)) == 0 && entry[strlen(name)] == '=')
            return entry + strlen(name) + 1;
    return "";
}

static int32_t number(const struct search *search, const char *name)
{
    const char *text = variable(search, name);
    char *end;
    long value = strtol(text, &end, 10);

    return *text && !*end && value >= 0 && value < search->job->world_size ? (int32_t)value : -1;
}

/* Returns the launcher's process that started the rank, or 0 if it is none that is known. */
static int32_t find_launcher(struct search *search, const struct mg_rank *rank)
{
    static const char *const names[] = { "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID",
                                         "SLURM_PROCID" };
    struct mg_proc_stat stat = { .parent_pid = rank->process.pid };
    char name[32];

    read_environment(search, rank->process.pid);
    for (size_t i = 0; i < MG_LENGTH(names) && !search->rank_variable; i++)
        if (number(search, names[i]) == rank->world_rank)
            search->rank_variable = names[i];
    snprintf(search->job_name, sizeof search->job_name, "%s", variable(search, "PMIX_NAMESPACE"));
    if (!search->rank_variable || *variable(search, "PMI_SPAWNED"))
        return 0;
    for (int depth = 0; depth < MOST_ANCESTORS && mg_proc_stat(stat.parent_pid, 0, &stat) &&
                        mg_proc_read(name, sizeof name, "/proc/%d/comm", stat.parent_pid);
         depth++)
        if (mg_text_is_one_of((struct mg_text){ name, strcspn(name, ".\n") },
                              "mpirun mpiexec orterun orted prterun prte prted hydra_pmi_proxy "
                              "slurmstepd"))
            return stat.parent_pid;
    return 0;
}

static struct mg_rank *add_rank(struct mg_job *job, int32_t world_rank, uint64_t still_ms)
{
    struct mg_rank *rank = MG_PUSH(&job->arena, job->ranks);

    rank->world_rank = world_rank;
    rank->still_ms = still_ms;
    rank->process.wait_status = -1;
    return rank;
}

/* An unguarded rank has no record in MPI_Init either, and stays unknown. */
static void add_child(struct search *search, int32_t pid, uint64_t still_ms)
{
    read_environment(search, pid);
    int32_t world_rank = number(search, search->rank_variable);

    search->has_stranger |= world_rank < 0;
    if (world_rank < 0 || search->is_present[world_rank] ||
        strcmp(variable(search, "PMIX_NAMESPACE"), search->job_name) != 0)
        return;
    search->is_present[world_rank] = true;
    if (strstr(variable(search, "LD_PRELOAD"), "libmpiguard") &&
        !*variable(search, "MPIGUARD_DISABLE"))
        add_rank(search->job, world_rank, still_ms)->process.pid = pid;
}

static void add_exited(struct mg_job *job, int32_t world_rank)
{
    struct mg_rank *rank = add_rank(job, world_rank, 0);

    rank->life = MG_LIFE_GONE;
    rank->death = MG_NEW(&job->arena, struct mg_death, 1);
    rank->death->kind = MG_DEATH_EXIT;
    rank->death->flags =
        MG_DEATH_COMPLETE | MG_DEATH_MAIN_THREAD | MG_DEATH_NO_STATUS | MG_DEATH_IF_AWAITED;
}

/* Null unless every living rank with a record has been in MPI_Init for a while. */
static const struct mg_rank *find_latest_waiter(const struct mg_job *job)
{
    const struct mg_rank *latest = NULL;

    MG_EACH (rank, job->ranks) {
        if (rank->phase != MG_PHASE_IN_INIT || rank->life == MG_LIFE_GONE || rank->uses_sessions ||
            rank->still_ms < LEAST_WAIT_MS)
            return NULL;
        if (!latest || rank->still_ms < latest->still_ms)
            latest = rank;
    }
    return latest;
}

void mg_unstarted_add(struct mg_job *job, int32_t host_size)
{
    const struct mg_rank *waiter = find_latest_waiter(job);

    if (!waiter || (int64_t)job->ranks.count >= (host_size > 0 ? host_size : job->world_size))
        return;
    struct mg_arena scratch = { 0 };
    struct search search = { job, MG_NEW(&scratch, char, ENVIRONMENT_BYTES),
                             .is_present = MG_NEW(&scratch, bool, (size_t)job->world_size) };
    struct mg_siblings walk = { .parent_pid = find_launcher(&search, waiter) };
    uint64_t still_ms = waiter->still_ms;
    size_t children = 0, recorded = job->ranks.count;

    MG_EACH (rank, job->ranks)
        search.is_present[rank->world_rank] = true;
    for (; walk.parent_pid && mg_siblings_next(&walk); children++)
        add_child(&search, walk.pid, still_ms);

    /* On several hosts, nothing says which ranks were put here. */
    if (host_size == job->world_size && children >= recorded && !search.has_stranger)
        for (int32_t world_rank = 0; world_rank < job->world_size; world_rank++)
            if (!search.is_present[world_rank])
                add_exited(job, world_rank);
    mg_arena_free(&scratch);
}
