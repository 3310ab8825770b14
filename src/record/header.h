/* The head of a record: whose it is, and the few words that the monitor writes back. Any context.
 */
#pragma once

#include "base/hash.h"

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MG_RECORD_MAGIC UINT64_C(0x647261756769706d) /* "mpiguard" */

/* A rank's state in strict mode's handshake. */
enum mg_handshake {
    MG_HANDSHAKE_NONE,
    MG_HANDSHAKE_ASKED,
    MG_HANDSHAKE_BOUND, /* the monitor has counted it, so it may no longer give up */
    MG_HANDSHAKE_COMPLETE,
    MG_HANDSHAKE_INCOMPLETE,
};

/* All zero for a process that the launcher itself started, and that calls MPI_Init. */
struct mg_lineage {
    /* The highest ancestor with the same rank's variables: a wrapper script, or the real rank. */
    uint64_t elder_start_ticks;
    int32_t elder_pid;
    uint16_t under_mpi_program; /* that ancestor has MPI loaded itself */
    uint16_t is_worker;         /* a job of one rank that serves the process that started it */
    int32_t leaver_parent_pid;  /* the launcher, if the process is exiting before MPI_Init */
    uint32_t unused;
};

struct mg_record_header {
    uint64_t magic;   /* stored last, once the rest of the header is there */
    uint32_t version; /* MG_RECORD_VERSION */
    int32_t pid;
    int32_t world_rank, world_size; /* from the launcher, and later from MPI; -1: unknown */
    int32_t host_size;              /* how many ranks the launcher put on this host; -1: unknown */
    uint32_t leaving;               /* it has finalized and is on its way out of exit() */
    uint64_t job;                   /* mg_header_job of the job's id */
    uint64_t seal;                  /* mg_header_seal: fails in mid-update and after a scribble */

    /* The rank raises `alerts` when it has written something that cannot wait, such as its death.
       The monitor copies the value to `alerts_served` once it has dealt with it. */
    uint32_t alerts, alerts_served;

    uint32_t handshake; /* enum mg_handshake */

    /* The monitor stores an mg_release_word to make a strict rank give up a wait that it added. */
    uint32_t releases;

    /* At a checkpoint, the monitor notes whether the rank's descriptor 2 is the job's stream. */
    uint32_t had_job_error;
    uint32_t has_rejoined; /* after a checkpoint */

    struct mg_lineage lineage;

    /* How far each thread's errno lies from its list of robust mutexes, whose address the kernel
       knows; 0 if unknown. */
    int64_t errno_offset;
};

static inline int64_t mg_header_errno_offset(void)
{
    intptr_t head = 0;
    size_t bytes;

    return syscall(SYS_get_robust_list, 0, &head, &bytes) == 0 && head ? (intptr_t)&errno - head
                                                                       : 0;
}

static inline uint64_t mg_header_job(const char *job_id)
{
    return mg_hash_bytes(0, job_id, __builtin_strlen(job_id));
}

static inline uint64_t mg_header_seal(const struct mg_record_header *header)
{
    uint64_t seal = mg_hash_extend(header->job, (uint32_t)header->world_rank);
    seal = mg_hash_extend(seal, (uint32_t)header->world_size);
    return mg_hash_extend(seal, (uint32_t)header->host_size);
}
