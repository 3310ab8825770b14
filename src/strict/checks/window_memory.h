/* The memory that a rank exposes in its windows. Application thread; these take the tables' lock
   unless one says otherwise. */
#pragma once

#include "strict/checks/windows.h"

/* Whether the call makes a window with memory, or attaches memory to one. */
static inline bool mg_window_memory_is_given(const struct mg_checked_call *call)
{
    return call->family == MG_CALL_Win_attach ||
           (mg_call_has(call, MG_ROLE_NEWWIN) && mg_call_has(call, MG_ROLE_AINT));
}

/* Checks the size and the memory in such a call. */
void mg_window_memory_check_arguments(struct mg_checked_call *call);

/* Call these once such a call has succeeded, and after MPI_Win_detach. The first returns the
   memory's bounds. */
struct mg_bounds mg_window_memory_add(const struct mg_checked_call *call, struct mg_window *window);
void mg_window_memory_detach(struct mg_window *window, uint64_t address);

/* The rest is under the lock. The first reports memory that has been freed, or whose frame has
   returned, before a call that may let other ranks access it. */
void mg_window_memory_check_alive(const struct mg_checked_call *call, struct mg_window *window);
void mg_window_memory_forget(struct mg_window *window);
bool mg_window_memory_overlaps(struct mg_bounds bounds);
