/* Finds which job a process belongs to, from what its launcher tells. Runs in the rank, before
   MPI_Init and possibly in a signal handler. */
#pragma once

#include "record/header.h"

enum { MG_JOB_ID_BYTES = 64 };

/* Set in the launcher, whose own names for its jobs recur. */
#define MG_LAUNCH_VARIABLE "MPIGUARD_INTERNAL_LAUNCH"

/* Followed by that variable's value, it names a verdict that is left for the launcher to print. */
#define MG_LAUNCH_VERDICT "verdict-"

/* A general launcher, such as srun, may start processes that are not meant to be one MPI job. */
enum mg_launcher_kind { MG_LAUNCHER_GENERAL, MG_LAUNCHER_OPEN_MPI, MG_LAUNCHER_MPICH };

/* Numbers are -1 where the launcher does not say. */
struct mg_identity {
    char job_id[MG_JOB_ID_BYTES]; /* the same on all hosts, and safe in a file name */
    int32_t world_rank, world_size;
    int32_t host_rank, host_size;
    enum mg_launcher_kind launcher;
    bool alone; /* the id is this process's own */
    struct mg_lineage lineage;
};

void mg_identity_find(struct mg_identity *identity);

/* The same for a process that is about to start MPI or to die. If it was spawned, this may ask the
   launcher, over a connection that MPI must not be using. */
void mg_identity_find_exactly(struct mg_identity *identity);

/* Makes it a job of one rank, whatever the launcher said. */
void mg_identity_set_alone(struct mg_identity *identity);

/* Differs from call to call, process to process and host to host. */
uint64_t mg_identity_token(void);
