/* What the parts of the guard share: its mode, its lock and where its figures go.
   Application thread. */
#pragma once

#include "base/compiler.h"
#include "malloc_guard/next.h"
#include "record/memory.h"

#include <pthread.h>
#include <stdatomic.h>

enum mg_guard_mode { MG_GUARD_STARTING, MG_GUARD_OFF, MG_GUARD_ON };

/* Written only at start-up, so that every core may keep it in its cache. */
struct mg_guard {
    _Alignas(64) _Atomic(enum mg_guard_mode) mode;

    /* While this is false the guard only counts. It makes no system call, unwind or refusal,
       since it may be in any program at all, even a sandboxed one. */
    atomic_bool uses_mpi;

    atomic_bool indexes_blocks; /* for strict checks */
    bool under_sanitizer;

    /* The next allocator notes who calls it, and must not find the guard's frames there. */
    bool steps_aside;

    /* False at start-up, and when a budget or the index needs every block. Also false under a
       sanitizer, unless the guard steps aside: a sanitizer follows frame pointers, and only the
       slow path has them. */
    atomic_bool has_fast_path;
    void (*_Atomic free_unlisted)(void *block); /* the next allocator's if so, else the slow path */

    uint64_t budget_bytes;          /* UINT64_MAX: none */
    mg_usable_size_fn *usable_size; /* null unless the budget counts with it */

    /* The guard's own copy until it is attached, and then the record's. Never read back. */
    struct mg_memory *_Atomic figures;
};

struct mg_guard_thread {
    /* A request smaller than this goes straight to the allocator, and is subtracted from it. It
       never covers a large block or the next sample, and is 0 while the guard must see every
       request. */
    size_t credit_bytes;

    int64_t unsampled_bytes; /* until the next sample, beyond the credit */
    uint64_t draws;          /* of random gaps between samples; 0 in a new thread */
    uint64_t large_blocks;   /* that it has allocated */

    /* The thread is inside the guard. Requests that the allocator or a signal handler makes
       meanwhile are only forwarded. */
    volatile bool busy;

    /* The thread's latest refusal. It is kept for a few allocations, which may show that it was
       handled. */
    uint32_t allocations_to_watch;
    uint64_t refusal_number;
    uintptr_t refused_caller;
};

extern struct mg_guard mg_guard __attribute__((visibility("hidden")));
extern MG_THREAD_LOCAL struct mg_guard_thread mg_guard_thread __attribute__((visibility("hidden")));

/* Protects the heap profile, the index and the refusals. Only a thread inside the guard takes
   it, and never across a call that leaves the guard. */
extern pthread_mutex_t mg_guard_lock;

/* Reads the settings, if the process is far enough along for that. */
MG_COLD void mg_guard_start(void);

/* Adds Python's small objects to the heap profile, if the process has Python. It needs no GIL. */
void mg_guard_watch_python_arenas(void);

/* Marks the thread as inside the guard. Returns false if it is already, or if the guard is off. */
static inline bool mg_guard_enter(void)
{
    if (mg_guard_thread.busy)
        return false;
    mg_guard_thread.busy = true;
    if (MG_UNLIKELY(mg_guard.mode == MG_GUARD_STARTING))
        mg_guard_start();
    return mg_guard_thread.busy = mg_guard.mode == MG_GUARD_ON;
}

static inline void mg_guard_leave(void)
{
    mg_guard_thread.busy = false;
}
