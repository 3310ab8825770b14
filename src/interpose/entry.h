/* Entry to and exit from a wrapper: the depth guard that makes each application call count once.
   Application thread.

   The quick path is for a C call from a thread that has a recorder. All else takes the slow one:
   Fortran, calls that MPI or another tool makes within a call, and strict mode. */
#ifndef MG_INTERPOSE_ENTRY_H
#define MG_INTERPOSE_ENTRY_H

#include "interpose/backend.h"
#include "interpose/recorder.h"

#define MG_CALLER MG_WORD(__builtin_return_address(0))

/* Makes the compiler read memory again, rather than keep its contents in registers. */
#define MG_FORGET_REGISTERS() __asm__ volatile("" ::: "memory")

enum { MG_ACTIVE_REQUESTS = 32 };

/* A call in progress, on its wrapper's stack. Nothing in it is cleared beforehand. */
struct mg_active {
    struct mg_frame frame;
    void *next; /* the function to forward to */
    struct mg_recorder *recorder;

    /* What a class's first handler leaves for its second. */
    struct mg_op *op;
    enum mg_op_kind kind;
    uint32_t flags;
    struct mg_comm_state *comm;
    struct mg_channel *channel, *second_channel;
    struct mg_comm made; /* described before the call, whose callbacks may advance the parent */
    MPI_Status status;
    struct mg_tracked **tracked;
    MPI_Status *statuses; /* on the heap, or null */
    int count;
    bool unknown; /* some request that it waits for is not shown */
    bool ends_mpi;
    struct mg_tracked *tracked_room[MG_ACTIVE_REQUESTS];
    MPI_Status status_room[MG_ACTIVE_REQUESTS];

    /* For the slow path. */
    bool nested;
    struct mg_frame *outer;
    struct mg_suspended suspended;
};

/* The generated wrapper of a call, or null. */
void *mg_wrapper_find(unsigned call);

bool mg_call_has_seen_init(void);

/* The site of the Fortran call that this C call belongs to, or else `caller`. */
uint64_t mg_call_site(unsigned call, uint64_t caller);

bool mg_call_enter_slowly(struct mg_active *active, bool recorded);
int mg_call_leave_slowly(struct mg_active *active, int result);

MG_INLINE bool mg_call_is_quick(void)
{
    return MG_LIKELY(mg_context.recorder) && MG_LIKELY(!mg_context.frame) &&
           MG_LIKELY(!(mg_context.note.fresh | mg_context.via_tool));
}

/* Only if mg_call_is_quick. The call goes on to its entry of mg_next. */
MG_INLINE void mg_call_enter_quickly(struct mg_active *active, unsigned call, const uint64_t *args,
                                     uint64_t caller)
{
    active->frame = (struct mg_frame){ caller, args, (uint16_t)call, false, false };
    active->recorder = mg_context.recorder;
    mg_context.frame = &active->frame;
}

/* Returns whether to record the call. Either way, forward it to `next` and then leave. A call that
   is not `recorded` gives its thread no slot. */
MG_INLINE bool mg_call_enter(struct mg_active *active, unsigned call, const uint64_t *args,
                             uint64_t caller, bool recorded)
{
    if (mg_call_is_quick()) {
        mg_call_enter_quickly(active, call, args, caller);
        active->next = mg_next[call];
        return recorded;
    }
    active->frame = (struct mg_frame){ caller, args, (uint16_t)call, false, false };
    return mg_call_enter_slowly(active, recorded);
}

MG_INLINE int mg_call_leave(struct mg_active *active, int result)
{
    if (MG_UNLIKELY(active->frame.slow))
        return mg_call_leave_slowly(active, result);
    mg_context.frame = NULL;
    return result;
}

#endif
