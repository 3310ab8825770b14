/* The lock and the memory of the tables that a rank's threads share, for the recorder and for
   strict mode alike. Application thread. */
#pragma once

#include "base/compiler.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)
extern pthread_mutex_t mg_tables_mutex;
extern bool mg_tables_are_shared; /* false while only one thread can be in MPI */

/* In strict mode: a table has lost track of something, here or on another rank. Checks that need a
   complete history are off from then on. */
extern _Atomic bool mg_tables_are_incomplete;
#pragma GCC visibility pop

/* Makes the tables use their lock. A correct program has no other thread in MPI at that moment. */
void mg_tables_share(void);

/* Only a rank with several threads in MPI pays for the lock. It is not recursive. Never call MPI
   while holding it: MPI may hold a lock of its own around a callback that needs this one. */
MG_INLINE bool mg_tables_need_lock(void)
{
    return mg_tables_are_shared;
}

/* Adds 1 to a counter of the rank, and returns the sum. It needs no lock. `is_shared`, here and
   wherever it is a parameter, says whether another thread may be doing the same. */
MG_INLINE uint64_t mg_tables_count(uint64_t *counter, bool is_shared)
{
    return MG_UNLIKELY(is_shared) ? __atomic_add_fetch(counter, 1, __ATOMIC_RELAXED) : ++*counter;
}

MG_INLINE bool mg_tables_lock(void)
{
    bool shared = mg_tables_need_lock();

    if (MG_UNLIKELY(shared))
        pthread_mutex_lock(&mg_tables_mutex);
    return shared;
}

MG_INLINE void mg_tables_unlock(bool locked)
{
    if (MG_UNLIKELY(locked))
        pthread_mutex_unlock(&mg_tables_mutex);
}

MG_INLINE void mg_tables_leave_block(const bool *locked)
{
    mg_tables_unlock(*locked);
}

/* Holds the lock to the end of the enclosing block. */
#define MG_TABLES_LOCKED                                                                           \
    __attribute__((cleanup(mg_tables_leave_block), unused)) const bool locked_ = mg_tables_lock()

/* The functions below work with or without the lock, and keep errno. Each free accepts null.

   The pool is strict mode's memory. It is mapped and not taken from the heap, so that a program at
   its heap limit is checked like any other. Its blocks are not cleared. If it returns null, the
   tables are incomplete. */
void *mg_pool_alloc(size_t bytes);
void mg_pool_free(void *memory);

/* Zeroed memory for the recorder, or null. In strict mode it is from the pool, since the checks
   depend on the recorder's objects. */
void *mg_tables_alloc(size_t bytes);
void mg_tables_free(void *memory);
