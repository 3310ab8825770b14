/* The threads of a live process: what each is doing, and where. The inspector's child. */
#pragma once

#include "inspect/symbols/binary.h"
#include "snapshot/model/snapshot.h"

enum mg_threads_scope {
    MG_THREADS_STATES, /* all threads, without stacks */
    MG_THREADS_STACKS,
    MG_THREADS_HALTS,  /* the same, but a running thread may be stopped */
    MG_THREADS_LISTED, /* the stacks of the threads that the rank lists */
    MG_THREADS_CENSUS, /* only each thread's `hold`; the rank lists those that are in a call */
    MG_THREADS_SCOPES
};

/* Replaces the threads of the job's one rank, and gives its host a remark if stacks are missing.
   Returns false if some thread is still traced, so that the calling process must exit. */
bool mg_threads_inspect(struct mg_binaries *binaries, enum mg_threads_scope scope,
                        struct mg_job *job);
