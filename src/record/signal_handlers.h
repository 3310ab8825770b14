/* Which handler each signal of a rank has had. The front library exports the table under the name
   below, and the census reads it from the rank's memory. Any context, signal handlers included.

   A handler may call the one that it has replaced, as MPICH's for SIGUSR1 does. So the present
   handler says who can run only if there has never been another. */
#pragma once

#include <signal.h>
#include <stdint.h>

#define MG_SIGNAL_HANDLERS_NAME "mg_signal_handlers"

enum { MG_SIGNAL_HANDLERS_SEVERAL = 1 };

struct mg_signal_handlers {
    uint64_t addresses[NSIG]; /* by signal number; 0 if none is known */
};

static inline void mg_signal_handlers_note(struct mg_signal_handlers *handlers, int number,
                                           sighandler_t handler)
{
    uint64_t known = 0, address = (uintptr_t)handler;

    if (number <= 0 || number >= NSIG || handler == SIG_DFL || handler == SIG_IGN)
        return;
    if (!__atomic_compare_exchange_n(&handlers->addresses[number], &known, address, 0,
                                     __ATOMIC_RELAXED, __ATOMIC_RELAXED) &&
        known != address)
        __atomic_store_n(&handlers->addresses[number], MG_SIGNAL_HANDLERS_SEVERAL,
                         __ATOMIC_RELAXED);
}
