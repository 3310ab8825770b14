/* Reports the end of the process, once, and keeps it alive until the report is written. Signal
   handler or application thread. */
#pragma once

#include "base/compiler.h"
#include "record/death.h"

#include <signal.h>
#include <ucontext.h>

/* A crash signal as it arrived. */
struct mg_signal_fault {
    int number, code;
    pid_t sender_pid;
    uintptr_t address, pc, sp;
    const ucontext_t *context;
};

/* The latest that this thread gave to a handler of the program's. Its context is null once the
   handler has returned, and stale if the handler left by longjmp. */
extern MG_THREAD_LOCAL struct mg_signal_fault mg_fault_in_hand;

/* Whether returning from the handler runs the faulting instruction again. */
static inline bool mg_fault_recurs(int number, int code)
{
    return code > 0 &&
           (number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL);
}

struct mg_dying_cause {
    enum mg_death_kind kind;
    int code;
    uint32_t flags;                      /* enum mg_death_flag */
    const char *text;                    /* or null */
    const struct mg_signal_fault *fault; /* for MG_DEATH_SIGNAL */
};

/* Takes bounded time, unless the rank is to be held for a debugger. Only the first ending of a
   process is reported; another thread's waits for it. Keeps errno. */
void mg_dying_report(const struct mg_dying_cause *cause);

/* Keeps an exit from overtaking another thread's crash, whose status the process must have. */
void mg_dying_yield(void);

/* For a forked child. */
void mg_dying_forget(void);

/* Two ways to learn of the end. The first must run before main. The second listens to the MPI
   library during MPI_Init, if the launcher speaks PMI over a descriptor. */
void mg_exits_start(void);
void mg_pmi_abort_listen(void);
void mg_pmi_abort_stop(void);

/* For a process that exits before MPI_Init: whether other ranks seem to be calling it, or may be
   on their way there. */
bool mg_before_init_may_be_awaited(void);
