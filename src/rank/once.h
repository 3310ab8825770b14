/* Work that only one caller may do. Runs in the rank; async-signal-safe. */
#pragma once

#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

enum mg_once { MG_ONCE_NOT_BEGUN, MG_ONCE_BEGUN, MG_ONCE_DONE };

enum { MG_ONCE_WAIT_MS = 2000 };

/* Returns true to the one caller that must do the work. The others wait for it, but not for ever:
   one may be a signal handler that has interrupted the worker. */
static inline bool mg_once_begin(_Atomic enum mg_once *state)
{
    enum mg_once expected = MG_ONCE_NOT_BEGUN;
    if (atomic_compare_exchange_strong(state, &expected, MG_ONCE_BEGUN))
        return true;
    for (int waited_ms = 0; *state != MG_ONCE_DONE && waited_ms < MG_ONCE_WAIT_MS; waited_ms++)
        poll(NULL, 0, 1);
    return false;
}
