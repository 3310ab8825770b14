/* Which job a process belongs to, as far as its launcher lets on. Runs in the rank, before MPI_Init
   and possibly in a signal handler.

   Under Slurm an id is "<job>.<step>", or "<job>-<hash>" for an mpirun inside the allocation.
   Elsewhere it is a hash of whatever the launcher gives all its ranks alike. */
#include "record/identity.h"

#include "base/hash.h"
#include "record/proc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

enum { MOST_ANCESTORS = 16 };

/* The names of a launcher's variables; null where it has none. */
struct launcher {
    const char *world_rank, *world_size, *host_rank, *host_size;
    const char *keys[2]; /* what names the job; the first must be set */
};

static const struct launcher open_mpi = {
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    /* Namespaces come round again; version 4's key for the transports is random, and version 5 has
       none. */
    { "PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports" },
};

static const struct launcher hydra = {
    "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", { MG_LAUNCH_VARIABLE },
};

static const struct launcher slurm = {
    "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", NULL, { "SLURM_STEP_ID" },
};

/* These may run inside a Slurm step, and then know better than it. */
static const struct launcher nested[] = {
    { "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", { "I_MPI_HYDRA_UUID" } },
    { "FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_TASK_LOCAL_ID", NULL, { "FLUX_JOB_ID" } },
    { "PALS_RANKID", NULL, "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", { "PALS_APID" } },
    { "MPIRUN_RANK", "MPIRUN_NPROCS", NULL, NULL, { "MPIRUN_ID", "MPIRUN_HOST" } },
};

static const struct launcher generic[] = {
    { "PMIX_RANK", NULL, NULL, NULL, { "PMIX_NAMESPACE" } },
    { "PMI_RANK", "PMI_SIZE", NULL, NULL, { "PMI_JOBID" } },
    { "PMI_RANK", "PMI_SIZE", NULL, NULL, { MG_LAUNCH_VARIABLE } },
};

static int32_t number(const char *name)
{
    const char *text = name ? getenv(name) : NULL;
    if (!text || !*text)
        return -1;
    char *end;
    long value = strtol(text, &end, 10);
    return *end || value < 0 || value > INT32_MAX ? -1 : (int32_t)value;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return text ? mg_hash_bytes(hash, text, strlen(text) + 1) : hash;
}

static bool is_present(const struct launcher *launcher)
{
    return number(launcher->world_rank) >= 0 && getenv(launcher->keys[0]);
}

static const struct launcher *first_present(const struct launcher *launchers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (is_present(&launchers[i]))
            return &launchers[i];
    return NULL;
}

/* The mpiexec's address, and the number of the group, which spawned processes do not share. */
static uint64_t hash_proxy_arguments(const char *words, size_t length)
{
    uint64_t key = 0;
    for (const char *word = words, *next; (next = word + strlen(word) + 1) < words + length;
         word = next)
        if (!strcmp(word, "--control-port") || (key && !strcmp(word, "--pgid")))
            key = hash_text(key, next);
    return key;
}

/* From the command line of the proxy above this process; 0 if there is none. */
static uint64_t hydra_key(void)
{
    struct mg_proc_stat ancestor = { .parent_pid = getppid() };
    for (int depth = 0; depth < MOST_ANCESTORS && ancestor.parent_pid > 0; depth++) {
        char words[2048];
        size_t length = mg_proc_read(words, sizeof words, "/proc/%d/cmdline", ancestor.parent_pid);
        if (strstr(words, "pmi_proxy"))
            return hash_proxy_arguments(words, length);
        if (!mg_proc_stat(ancestor.parent_pid, 0, &ancestor))
            break;
    }
    return 0;
}

/* Either of `with_step` and a `key` other than 0 must set the job apart. */
static void name_job(struct mg_identity *identity, bool with_step, uint64_t key)
{
    char *id = identity->job_id;
    int length = 0;
    int32_t job = number("SLURM_JOB_ID"), restarts = number("SLURM_RESTART_COUNT");
    if (job >= 0)
        length += snprintf(id, MG_JOB_ID_BYTES, "%d", job);
    if (job >= 0 && with_step)
        length += snprintf(id + length, MG_JOB_ID_BYTES - length, ".%d", number("SLURM_STEP_ID"));
    if (key)
        snprintf(id + length, MG_JOB_ID_BYTES - length, "%s%08x", length ? "-" : "", (uint32_t)key);
    else if (restarts > 0)
        snprintf(id + length, MG_JOB_ID_BYTES - length, "-r%d", restarts);
}

static bool is_slurm_step(void)
{
    return is_present(&slurm) && number("SLURM_JOB_ID") >= 0 && number("SLURM_STEP_ID") >= 0;
}

static const struct launcher *find_launcher(uint64_t *key)
{
    if (is_present(&open_mpi))
        return &open_mpi;
    if (number(hydra.world_rank) >= 0 && (*key = hydra_key()))
        return &hydra;
    const struct launcher *launcher = first_present(nested, MG_LENGTH(nested));
    if (launcher)
        return launcher;
    return is_slurm_step() ? &slurm : first_present(generic, MG_LENGTH(generic));
}

void mg_identity_find(struct mg_identity *identity)
{
    uint64_t key = 0;
    const struct launcher *launcher = find_launcher(&key);

    /* One rank needs no shared name, and an interactive step may run many such programs. */
    if (!launcher || number(launcher->world_size) == 1) {
        mg_identity_set_alone(identity);
        return;
    }
    *identity = (struct mg_identity){
        .world_rank = number(launcher->world_rank),
        .world_size = number(launcher->world_size),
        .host_rank = number(launcher->host_rank),
        .host_size = number(launcher->host_size),
    };
    if (launcher == &slurm) {
        if (number("SLURM_STEP_NUM_NODES") == 1)
            identity->host_size = identity->world_size;
        name_job(identity, true, 0);
        return;
    }
    const char *detail = launcher->keys[1] ? getenv(launcher->keys[1]) : NULL;
    if (!detail && launcher == &open_mpi)
        detail = getenv(MG_LAUNCH_VARIABLE);
    name_job(identity, false, hash_text(hash_text(key, getenv(launcher->keys[0])), detail));
}

void mg_identity_set_alone(struct mg_identity *identity)
{
    *identity = (struct mg_identity){ .world_size = 1, .host_size = 1, .alone = true };
    name_job(identity, is_slurm_step(), mg_identity_token() | 1);
}

uint64_t mg_identity_token(void)
{
    struct utsname system = { 0 };
    struct timespec now;
    uname(&system);
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t token = hash_text((uint64_t)getpid(), system.nodename);
    return mg_hash_extend(mg_hash_extend(token, (uint64_t)now.tv_sec), (uint64_t)now.tv_nsec);
}
