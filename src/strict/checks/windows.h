/* One-sided communication: epochs, and the size of each member's window. Application thread. */
#pragma once

#include "strict/tracking/call.h"

struct mg_window_shape {
    int64_t bytes, unit_bytes;
};

struct mg_window {
    struct mg_handle handle;
    struct mg_communicator *comm;   /* null if unknown, and then nothing else is kept */
    struct mg_window_shape *shapes; /* by comm_rank; null if dynamic or unknown */
    uint8_t *targets;               /* by comm_rank: which epochs give access to it */
    uint32_t locks;
    bool is_fenced, is_locked_all, is_started, is_posted;
    struct mg_fault_place unfenced_access; /* since the last fence, which another must complete */
};

/* Call this after the call that made the window. It is collective if the communicator's calls are
   compared. */
void mg_windows_add(const struct mg_checked_call *call, MPI_Win value);

/* Checks and makes any call on a known window. */
int mg_windows_run(struct mg_checked_call *call);
