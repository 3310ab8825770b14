/* The lock and the memory behind strict mode's tables. Application thread.

   The memory is mapped, not taken from the heap, so that a program at its heap limit is checked
   like any other. */
#ifndef MG_STRICT_TRACKING_TABLES_H
#define MG_STRICT_TRACKING_TABLES_H

#include "base/compiler.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)
extern pthread_mutex_t mg_strict_mutex;
extern bool mg_strict_is_shared; /* false while the thread level rules out concurrent calls */

/* A table has lost track of something, here or on another rank. Checks that rest on a complete
   history are off from then on. */
extern bool mg_strict_is_incomplete;
#pragma GCC visibility pop

/* Never call MPI while holding it: MPI may hold a lock of its own around a callback that wants this
   one. */
MG_INLINE bool mg_strict_lock(void)
{
    bool shared = __atomic_load_n(&mg_strict_is_shared, __ATOMIC_RELAXED);

    if (MG_UNLIKELY(shared))
        pthread_mutex_lock(&mg_strict_mutex);
    return shared;
}

MG_INLINE void mg_strict_unlock(const bool *locked)
{
    if (MG_UNLIKELY(*locked))
        pthread_mutex_unlock(&mg_strict_mutex);
}

/* Holds the lock to the end of the enclosing block. */
#define MG_STRICT_LOCKED                                                                           \
    __attribute__((cleanup(mg_strict_unlock), unused)) const bool locked_ = mg_strict_lock()

/* Uninitialised memory, with or without the lock. Null makes the tables incomplete. Keeps errno. */
void *mg_strict_alloc(size_t bytes);

/* Accepts null. */
void mg_strict_free(void *memory);

#endif
