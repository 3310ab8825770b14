/* Entry to and exit from a wrapper, with the depth guard that makes each of the application's calls
   count once. Application thread.

   The inline code handles a call, in C or Fortran, from a thread that has a recorder. All other
   calls enter slowly: a thread's first call, calls that MPI makes inside a call, and every call in
   strict mode. */
#pragma once

#include "interpose/objects/backend.h"
#include "interpose/objects/recorder.h"

/* Makes the compiler read memory again, rather than keep its contents in registers. */
#define MG_FORGET_REGISTERS() __asm__ volatile("" ::: "memory")

enum { MG_ACTIVE_REQUESTS = 32 };

/* A call in progress, on its wrapper's stack. Nothing in it is cleared beforehand. */
struct mg_active {
    struct mg_frame frame;
    void *next; /* the function to forward to */
    struct mg_recorder *recorder;
    const struct mg_place *place; /* valid until a callback runs, as is `cached` */

    /* What a class's `before` handler leaves for its `after` handler. */
    struct mg_op *op;
    struct mg_cache_entry *cached;
    enum mg_op_kind kind;
    uint32_t flags;
    struct mg_comm_state *comm;
    uint64_t size_balance, type_balance; /* for mg_collective_correct */
    struct mg_channel *channel, *second_channel;
    struct mg_comm made; /* described before the call, whose callbacks may use the parent */
    MPI_Status status;
    struct mg_tracked **tracked;
    MPI_Status *statuses; /* on the heap, or null */
    int count;
    bool unknown; /* it waits for a request that is not in the record */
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

/* For user code that is about to run within the call of `frame`, which may be null. */
void mg_call_suspend(struct mg_frame *frame, struct mg_suspended *saved);

/* Like mg_call_enter, for any call. `record` and `sp` are those of a struct mg_caller. A call that
   is not `recorded` gives its thread no slot, and has a path only in strict mode. */
bool mg_call_enter_slowly(struct mg_active *active, unsigned call, const uint64_t *args,
                          const uint64_t *record, uint64_t sp, bool recorded);

/* Does the frame's duties, notes an error, and then puts back the frame from before the call. */
int mg_call_leave_slowly(struct mg_frame *frame, int result);

/* A shim site is the return address of a call to a Fortran binding or another PMPI tool, which the
   shim saves. It goes stale if the binding returns without calling the C function. `inner` is any
   address in the caller's stack frame. */
MG_INLINE bool mg_shim_site_is_live(const void *inner)
{
    const struct mg_shim_site *shim = &mg_context.shim;

    if (!shim->fresh_site || shim->stack < MG_WORD(inner))
        return false;
#if defined(__x86_64__)
    return *(const uint64_t *)shim->stack == shim->site;
#else
    return true;
#endif
}

/* A binding may make other C calls before the one that it stands for. */
MG_INLINE bool mg_shim_site_is_for(unsigned call, const void *inner)
{
    return mg_shim_site_is_live(inner) && mg_call_matches(mg_context.shim.call, call);
}

MG_INLINE void mg_shim_site_take(struct mg_frame *frame)
{
    mg_context.shim.fresh_site = 0;
    frame->site = frame->path = mg_context.shim.site;
    frame->from_shim = true;
    frame->from_fortran = mg_context.shim.from_fortran;
}

/* Whether the call can enter inline. */
MG_INLINE bool mg_call_is_quick(unsigned call, const void *inner)
{
    return MG_LIKELY(mg_context.recorder) && MG_LIKELY(!mg_context.frame) &&
           (!mg_context.shim.fresh_site || MG_LIKELY(mg_shim_site_is_for(call, inner)));
}

/* Call this only if the call is quick. */
MG_INLINE void mg_call_enter_quickly(struct mg_frame *frame, unsigned call, const uint64_t *args,
                                     uint64_t return_address)
{
    *frame = (struct mg_frame){ return_address, return_address, args, .call = (uint16_t)call };
    if (mg_context.shim.fresh_site)
        mg_shim_site_take(frame);
    mg_context.frame = frame;
}

MG_INLINE void mg_call_find_path(struct mg_active *active, const struct mg_caller *caller)
{
    struct mg_frame *frame = &active->frame;

    active->place = mg_places_find(&active->recorder->places, caller->record,
                                   caller->return_address, caller->sp, frame);
    frame->path = active->place->site;
}

/* Returns whether to record the call. Either way, forward it to `next` and then leave. */
MG_INLINE bool mg_call_enter(struct mg_active *active, unsigned call, const uint64_t *args,
                             struct mg_caller caller)
{
    if (!mg_call_is_quick(call, active) || MG_UNLIKELY(mg_context.recorder->published->recalled))
        return mg_call_enter_slowly(active, call, args, caller.record, caller.sp, true);
    mg_call_enter_quickly(&active->frame, call, args, caller.return_address);
    active->recorder = mg_context.recorder;
    active->next = mg_next[call];
    mg_call_find_path(active, &caller);
    return true;
}

MG_INLINE int mg_call_leave(struct mg_frame *frame, int result)
{
    if (MG_UNLIKELY(frame->duties | result))
        return mg_call_leave_slowly(frame, result);
    mg_context.frame = NULL;
    return result;
}
