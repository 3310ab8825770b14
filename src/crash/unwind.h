/* Raw stacks of a dying thread. Signal handler. */
#ifndef MG_CRASH_UNWIND_H
#define MG_CRASH_UNWIND_H

#include "crash/ending.h"

/* Fills `frames`, one at a time. `interrupted` says that the context is a signal's. */
void mg_unwind_into(struct mg_death *death, const ucontext_t *context, bool interrupted);

struct mg_trail {
    bool passed_handler; /* the thread is in some signal handler */
    bool reached_fault;  /* it is in the one for this very fault */
};

struct mg_trail mg_unwind_search(const ucontext_t *here, const struct mg_signal_fault *fault);

#endif
