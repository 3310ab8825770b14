/* Fills the crash slot for the calling thread. Signal handler, with all signals blocked. */
#pragma once

#include "crash/dying.h"
#include "record/layout.h"

struct mg_capture {
    const struct mg_dying_cause *cause;
    sigset_t program_mask; /* as it was before all signals were blocked */
    ucontext_t here;       /* of a function that has not returned, on the thread's own stack */
};

/* Not for a signal handler. */
void mg_capture_prepare(void);

/* Takes bounded time, whatever state the process is in. For one caller in a process's life. */
void mg_capture(const struct mg_capture *capture, struct mg_record *record);

/* Sets `descriptor` and `text` for a SIGPIPE. `likely_fd` comes from the registers, or is -1. */
void mg_descriptor_note(struct mg_death *death, int likely_fd);

/* The slot's `tid` and `frames` must be filled. `sp` is the thread's stack pointer. */
void mg_mpi_call_note(struct mg_record *record, uintptr_t sp);
