/* Spares the fast wrappers their atomic instructions while only one thread calls MPI. Application
   thread.

   Many programs ask for MPI_THREAD_MULTIPLE and then call MPI from one thread. That thread's fast
   wrappers change counters and request slots with plain stores. A second thread may come at any
   moment, so it first ends this state, and waits until no such store is under way. */
#pragma once

#include "base/compiler.h"

#include <stdbool.h>

struct mg_recorder;

extern __attribute__((visibility("hidden"))) bool mg_sole_thread_has_ended;

/* A fast wrapper may act on a false answer only while its frame is set and its `progress` is even.
 */
MG_INLINE bool mg_sole_thread_has_company(void)
{
    return MG_UNLIKELY(__atomic_load_n(&mg_sole_thread_has_ended, __ATOMIC_RELAXED));
}

/* For a program that is granted MPI_THREAD_MULTIPLE. */
void mg_sole_thread_allow_overlap(void);

/* For the second thread, before it records anything. `sole` must not exit meanwhile. */
void mg_sole_thread_end(const struct mg_recorder *sole);
