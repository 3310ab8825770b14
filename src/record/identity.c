/* Finds which job a process belongs to, from what its launcher tells. Runs in the rank, before
   MPI_Init and possibly in a signal handler.

   Under Slurm an id is "<job>.<step>", or "<job>-<hash>" for an mpirun inside the allocation.
   Elsewhere it is a hash of what the launcher gives to all its ranks alike. */
#include "record/identity.h"

#include "base/hash.h"
#include "base/proc.h"
#include "record/lineage.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

/* The names of a launcher's variables; null where it has none. */
struct launcher {
    const char *world_rank, *world_size, *host_rank, *host_size;
    const char *keys[2]; /* what names the job; the first must be set */
    enum mg_launcher_kind kind;
};

static const struct launcher open_mpi = {
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    /* Namespaces are reused, so version 4's random key for the transports is added. Version 5
       has none. */
    { "PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports" },
    MG_LAUNCHER_OPEN_MPI,
};

/* The second is mpiexec -pmi-port. */
static const struct launcher hydra[] = {
    { "PMI_RANK",
      "PMI_SIZE",
      "MPI_LOCALRANKID",
      "MPI_LOCALNRANKS",
      { MG_LAUNCH_VARIABLE },
      MG_LAUNCHER_MPICH },
    { "PMI_ID",
      NULL,
      "MPI_LOCALRANKID",
      "MPI_LOCALNRANKS",
      { MG_LAUNCH_VARIABLE },
      MG_LAUNCHER_MPICH },
};

static const struct launcher slurm = {
    "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID",
    NULL,           { "SLURM_STEP_ID" },    MG_LAUNCHER_GENERAL,
};

/* These may run inside a Slurm step, and then take precedence over it. */
static const struct launcher nested[] = {
    { "PMI_RANK",
      "PMI_SIZE",
      "MPI_LOCALRANKID",
      "MPI_LOCALNRANKS",
      { "I_MPI_HYDRA_UUID", "HYDRA_BSTRAP_PGID" },
      MG_LAUNCHER_MPICH },
    { "FLUX_TASK_RANK",
      "FLUX_JOB_SIZE",
      "FLUX_TASK_LOCAL_ID",
      NULL,
      { "FLUX_JOB_ID", "FLUX_JOB_ID_PATH" },
      MG_LAUNCHER_GENERAL },
    { "MPIRUN_RANK",
      "MPIRUN_NPROCS",
      NULL,
      NULL,
      { "MPIRUN_ID", "MPIRUN_HOST" },
      MG_LAUNCHER_MPICH },
};

/* srun can set PALS's variables too. */
static const struct launcher pals = {
    "PALS_RANKID",       NULL, "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", { "PALS_APID" },
    MG_LAUNCHER_GENERAL,
};

static const struct launcher generic[] = {
    { "PMIX_RANK", NULL, NULL, NULL, { "PMIX_NAMESPACE" }, MG_LAUNCHER_GENERAL },
    { "PMI_RANK", "PMI_SIZE", NULL, NULL, { "PMI_JOBID" }, MG_LAUNCHER_GENERAL },
    { "PMI_RANK", "PMI_SIZE", NULL, NULL, { MG_LAUNCH_VARIABLE }, MG_LAUNCHER_GENERAL },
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

/* From the proxy's command line: the mpiexec's address. Intel's shows none, which gives 0. */
static uint64_t hydra_key(int32_t proxy_pid)
{
    char words[2048];
    size_t length = mg_proc_read(words, sizeof words, "/proc/%d/cmdline", proxy_pid);
    uint64_t key = 0;
    for (const char *word = words, *next; (next = word + strlen(word) + 1) < words + length;
         word = next)
        if (!strcmp(word, "--control-port"))
            key = hash_text(key, next);
    return key;
}

/* One proxy may start several groups with equal variables. Only the name of a group's key-value
   space tells them apart, and it is the same on all hosts. Returns its hash, or 0.

   There is no time limit, since MPI would take a late answer for that to its own first request. */
static uint64_t ask_for_group(int32_t proxy_pid)
{
    static const char request[] = "cmd=get_my_kvsname\n";
    int fd = number("PMI_FD");
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) != 0 ||
        peer.pid != proxy_pid || send(fd, request, strlen(request), MSG_NOSIGNAL) < 0)
        return 0;
    uint64_t key = 0;
    for (char byte = 0; byte != '\n';) {
        ssize_t count = recv(fd, &byte, 1, 0);
        if (count > 0)
            key = mg_hash_extend(key, (unsigned char)byte);
        else if (count == 0 || (errno != EINTR && errno != EAGAIN))
            return 0;
    }
    return key;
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

static const struct launcher *find_launcher(uint64_t *key, int32_t *proxy_pid)
{
    if (is_present(&open_mpi))
        return &open_mpi;
    const struct launcher *launcher = &hydra[number(hydra[0].world_rank) < 0];
    if (number(launcher->world_rank) >= 0 && (*proxy_pid = mg_lineage_find_proxy()) &&
        (*key = hydra_key(*proxy_pid)))
        return launcher;
    if ((launcher = first_present(nested, MG_LENGTH(nested))))
        return launcher;

    /* A step of one task may be the shell from which PALS's own launcher was run. */
    if (is_present(&pals) && (!is_slurm_step() || number(slurm.world_size) == 1))
        return &pals;
    return is_slurm_step() ? &slurm : first_present(generic, MG_LENGTH(generic));
}

static uint64_t hash_keys(const struct launcher *launcher, uint64_t key)
{
    const char *detail = launcher->keys[1] ? getenv(launcher->keys[1]) : NULL;
    if (!detail && launcher == &open_mpi)
        detail = getenv(MG_LAUNCH_VARIABLE);

    /* Flux instances that have no common parent differ only in an address, which is one host's. */
    if (!strcmp(launcher->keys[0], "FLUX_JOB_ID") && number("FLUX_JOB_NNODES") == 1)
        key = hash_text(key, getenv("FLUX_URI"));
    return hash_text(hash_text(key, getenv(launcher->keys[0])), detail);
}

static void find(struct mg_identity *identity, bool may_ask)
{
    uint64_t key = 0;
    int32_t proxy_pid = 0;
    const struct launcher *launcher = find_launcher(&key, &proxy_pid);
    struct mg_lineage lineage = { 0 };
    if (launcher)
        lineage = mg_lineage_find(launcher->world_rank, launcher->keys[0], proxy_pid);

    bool is_single = !launcher || number(launcher->world_size) == 1;
    bool is_worker = is_single && (lineage.under_mpi_program || mg_lineage_is_worker());

    /* An interactive step may run many programs of one rank, and its shell is no wrapper. */
    bool alone = !launcher || is_worker || (is_single && launcher == &slurm);

    /* A spawned process whose group has no known name is watched alone. */
    if (!alone && key && may_ask && number("PMI_SPAWNED") > 0)
        alone = lineage.under_mpi_program || !(key = ask_for_group(proxy_pid));
    if (alone) {
        mg_identity_set_alone(identity);
        if (lineage.under_mpi_program)
            identity->lineage = lineage;
        identity->lineage.is_worker = is_worker;
        return;
    }
    *identity = (struct mg_identity){
        .world_rank = number(launcher->world_rank),
        .world_size = number(launcher->world_size),
        .host_rank = number(launcher->host_rank),
        .host_size = number(launcher->host_size),
        .launcher = launcher->kind,
        .lineage = lineage,
    };
    if (launcher == &slurm && number("SLURM_STEP_NUM_NODES") == 1)
        identity->host_size = identity->world_size;
    name_job(identity, launcher == &slurm, launcher == &slurm ? 0 : hash_keys(launcher, key));
}

void mg_identity_find(struct mg_identity *identity)
{
    find(identity, false);
}

void mg_identity_find_exactly(struct mg_identity *identity)
{
    find(identity, true);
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
