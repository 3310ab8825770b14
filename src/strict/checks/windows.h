/* One-sided communication: epochs, and the size of each member's window. Application thread. */
#pragma once

#include "strict/tracking/call.h"
#include "strict/tracking/spans.h"

struct mg_window_shape {
    int64_t bytes, unit_bytes;
};

/* What this rank has done with one member. */
struct mg_window_member {
    uint32_t starts, posts; /* how often it was in the group of each call */
    uint8_t epochs;         /* which of them give access to it */
};

TAILQ_HEAD(mg_own_accesses, mg_own_access);

struct mg_window {
    struct mg_handle handle;
    LIST_ENTRY(mg_window) link;       /* while it is open */
    struct mg_communicator *comm;     /* null if unknown, and then nothing else is kept */
    struct mg_window_shape *shapes;   /* by comm_rank; null if dynamic or unknown */
    struct mg_window_member *members; /* by comm_rank */
    uint32_t locks;
    bool is_open, is_fenced, is_locked_all, is_started, is_posted;
    struct mg_fault_place unfenced_access; /* since the last fence, which another must complete */

    /* These name its epochs in the same way on all members. With id 0 nothing is announced. */
    uint64_t id, fences, posts, barriers;
    bool has_lost_count; /* of the members' starts or posts */
    bool has_missed_barrier;

    /* For accesses.c. */
    struct mg_own_accesses accesses;
    struct mg_span_node *access_spans;
    TAILQ_HEAD(, mg_loans) loans;
    uint32_t access_count, loan_count;
    uint64_t heard_at_barrier;
    bool has_requests; /* that may end some of the loans */

    /* For window_memory.c and assertions.c. */
    TAILQ_HEAD(, mg_exposure) exposures;
    struct mg_bounds memory; /* empty if it is dynamic */
    uint64_t hash_at_fence;  /* of that, or 0 */
};

/* Call this after the call that made the window. It is collective if the communicator's calls are
   compared. */
void mg_windows_add(const struct mg_checked_call *call, MPI_Win value);

/* Checks and makes any call on a known window. */
int mg_windows_run(struct mg_checked_call *call);

/* For a call that communicates, and has no window. */
void mg_windows_check_memory(const struct mg_checked_call *call);

/* Call these around a barrier on a communicator, which is null if it has all ranks of the job. */
void mg_windows_before_barrier(const struct mg_communicator *comm);
void mg_windows_after_barrier(const struct mg_communicator *comm);

/* For a call that may be a barrier, and that other members may count as one. */
void mg_windows_miss_barrier(void);
