/* The origin's side of one-sided calls: its accesses and their buffers, from the call until a
   synchronisation completes them. Application thread; these take the tables' lock unless one says
   otherwise. */
#pragma once

#include "strict/checks/windows.h"

/* Which epoch an access is in. */
enum mg_epoch {
    MG_EPOCH_NONE,
    MG_EPOCH_FENCE,
    MG_EPOCH_START,
    MG_EPOCH_SHARED,
    MG_EPOCH_EXCLUSIVE
};

/* The name that all members give to a window's nth epoch of one kind. */
static inline uint64_t mg_epoch_id(const struct mg_window *window, enum mg_epoch kind, uint64_t nth)
{
    return mg_hash_extend(window->id + kind, nth);
}

/* That of the nth MPI_Win_start of one origin for one target. */
static inline uint64_t mg_epoch_id_of_start(const struct mg_window *window, int origin,
                                            uint32_t nth)
{
    return mg_hash_extend(mg_epoch_id(window, MG_EPOCH_START, nth), (uint64_t)origin);
}

/* Checks and makes a call that accesses the bytes of `far_end` in the target's window. */
int mg_accesses_run(struct mg_checked_call *call, int target, enum mg_epoch epoch,
                    const struct mg_region *far_end);

/* A call that completes accesses. */
struct mg_completion {
    int target;    /* or -1 for all */
    bool is_local; /* it frees their buffers, and writes are still under way */
    uint64_t serial;
};

/* Call the first before MPI gets that call, and the second once it has succeeded. */
void mg_accesses_prepare(const struct mg_checked_call *call, struct mg_completion *completion);
void mg_accesses_complete(const struct mg_checked_call *call,
                          const struct mg_completion *completion);

/* Under the lock. Call this before a barrier of all the window's members, and before it is freed.
 */
void mg_accesses_announce_locked(struct mg_window *window);

/* Under the lock. */
void mg_accesses_forget(struct mg_window *window);
