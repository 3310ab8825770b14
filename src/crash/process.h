/* What kind of process this is, as far as crashes go. Any context. */
#pragma once

#include <stdbool.h>
#include <unistd.h>

struct mg_crash_process {
    pid_t pid;         /* of the process to report on, or 0. A vfork child shares this memory. */
    pid_t mpi_tid;     /* of the thread that initialised MPI */
    bool handlers;     /* signals are caught */
    bool uses_mpi;     /* it is linked with MPI or has called it, and is no rank's forked child */
    bool called_mpi;   /* it has begun to initialise MPI */
    bool lends_stacks; /* threads get an alternate stack, and handlers are moved off it */
    bool under_sanitizer;
};

extern struct mg_crash_process mg_crash_process;

static inline bool mg_crash_is_watched(void)
{
    return mg_crash_process.pid != 0 && mg_crash_process.pid == getpid();
}

static inline bool mg_crash_catches_signals(void)
{
    return mg_crash_process.handlers && mg_crash_is_watched();
}
