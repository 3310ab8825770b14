/* Records a call by its shortcut: the hottest path. Application thread; inlined into the wrappers,
   where the call's number is a constant. Every store and branch here shows in the benchmark.

   A reader finds the same as the general handlers would have left. Each class has two steps:
   `before` records the call as in progress, or returns false to have the general wrapper take it;
   `after` does the bookkeeping of a call that went well. */
#ifndef MG_INTERPOSE_REPEATS_H
#define MG_INTERPOSE_REPEATS_H

#include "fortran_shims/sentinels.h"
#include "interpose/digest.h"
#include "interpose/point_to_point.h"
#include "interpose/shortcuts.h"

#include <string.h>

/* The wrappers stand together from the start of a page. Where code lies within its page decides
   what it shares the processor's caches with, and unrelated changes should not move it. */
#define MG_REPEAT_WRAPPER __attribute__((section("mg_repeats")))
#define MG_BEGIN_REPEAT_WRAPPERS                                                                   \
    __asm__(".pushsection mg_repeats, \"ax\"; .balign 4096; .popsection")

/* Positions among the arguments. */
enum { MG_POST_REQUEST = 6, MG_IPROBE_FLAG = 3 };

/* The classes of gen/calls.txt that have the two steps. */
enum mg_repeat_class {
    MG_REPEAT_NONE,
    MG_REPEAT_SEND,
    MG_REPEAT_RECV,
    MG_REPEAT_COLLECTIVE,
    MG_REPEAT_WAIT,
    MG_REPEAT_IPROBE,
};

/* Generated. */
enum mg_repeat_class mg_repeat_class_of(unsigned call);

/* What the wait in progress is for: a list. */
extern __attribute__((visibility("hidden"))) struct mg_parked *mg_repeat_awaited;

/* In place of `after`, for a call that failed or has duties. It leaves the frame too. The copy
   saves the wrapper a register. */
MG_COLD int mg_repeat_end_slowly(struct mg_frame frame, int result);

/* For a callback that is about to run within a repeat, and may make any call. */
void mg_repeat_interrupt(const struct mg_frame *frame);

/* The rarer halves of the functions below. */
void mg_repeat_post_slowly(const struct mg_shortcut *shortcut, MPI_Request handle, uint64_t order);
void mg_repeat_miss_anew(struct mg_shortcut *shortcut);

MG_INLINE struct mg_shortcut *mg_repeat_shortcut(const struct mg_frame *frame)
{
    return MG_CONTAINER_OF(frame->args, struct mg_shortcut, args);
}

/* Takes an argument that may differ from the last call's, unless it may be a Fortran sentinel. */
MG_INLINE bool mg_repeat_admit(struct mg_shortcut *shortcut, unsigned index, const void *argument)
{
    if (MG_LIKELY(shortcut->args[index] == MG_WORD(argument)))
        return true;
    if (MG_UNLIKELY(mg_sentinel_is_possible(argument)))
        return false;
    shortcut->args[index] = MG_WORD(argument);
    return true;
}

MG_INLINE void mg_repeat_begin(struct mg_frame *frame, const struct mg_shortcut *shortcut)
{
    *frame = shortcut->frame;
    mg_context.note.fresh_site = 0;
    mg_context.frame = frame;
    MG_FORGET_REGISTERS();
}

MG_INLINE void mg_repeat_step_back(const struct mg_frame *frame)
{
    mg_context.note.fresh_site = frame->site == mg_context.note.site ? frame->site : 0;
    mg_context.frame = NULL;
}

/* A shortcut is never taken within a call, so `progress` is even. */
MG_INLINE uint64_t mg_repeat_order(void)
{
    return mg_first_recorder.shown->progress + 1;
}

MG_INLINE struct mg_op *mg_repeat_entry(void)
{
    return mg_thread_next_entry(mg_first_recorder.shown, mg_first_recorder.shown->progress);
}

MG_INLINE void mg_repeat_enter(const struct mg_shortcut *shortcut, struct mg_op *entry,
                               uint64_t order)
{
    struct mg_thread_record *shown = mg_first_recorder.shown;

    __atomic_store_n(&entry->order, shortcut->mark + order, __ATOMIC_RELEASE);
    __atomic_store_n(&shown->progress, order, __ATOMIC_RELEASE);
}

/* Returns the call's order. */
MG_INLINE uint64_t mg_repeat_leave(void)
{
    uint64_t order = mg_first_recorder.shown->progress++;

    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return order;
}

MG_INLINE void mg_repeat_post(const struct mg_shortcut *shortcut, bool sends, uint64_t order)
{
    MPI_Request handle = *(const MPI_Request *)(intptr_t)shortcut->args[MG_POST_REQUEST];
    struct mg_parked *parked = mg_parking_place(handle);

    if (mg_abi_request_is_born_complete(handle)) {
        if (!sends)
            ++*shortcut->message.completions;
    } else if (MG_LIKELY(!parked->handle)) {
        parked->handle = handle;
        parked->route = &shortcut->message.route;
        if (sends)
            parked->shown->seq = shortcut->message.route.channel->count;
        parked->shown->order = shortcut->mark + order;
    } else {
        mg_repeat_post_slowly(shortcut, handle, order);
    }
}

MG_INLINE bool mg_send_repeat_before(const struct mg_shortcut *shortcut,
                                     const struct mg_arguments *given)
{
    struct mg_channel *channel = shortcut->message.route.channel;
    uint64_t seq = ++channel->count;

    (void)given;
    memcpy((char *)channel + offsetof(struct mg_channel, last_bytes), shortcut->message.latest,
           sizeof shortcut->message.latest);
    uint64_t order = mg_repeat_order();
    struct mg_op *entry = mg_repeat_entry();

    entry->seq = seq;
    mg_repeat_enter(shortcut, entry, order);
    return true;
}

MG_INLINE void mg_send_repeat_after(const struct mg_frame *frame, unsigned call)
{
    uint64_t order = mg_repeat_leave();

    if (mg_call_only_posts(call))
        mg_repeat_post(mg_repeat_shortcut(frame), true, order);
}

MG_INLINE bool mg_recv_repeat_before(const struct mg_shortcut *shortcut,
                                     const struct mg_arguments *given)
{
    (void)given;
    mg_repeat_enter(shortcut, mg_repeat_entry(), mg_repeat_order());
    return true;
}

MG_INLINE void mg_recv_repeat_after(const struct mg_frame *frame, unsigned call)
{
    uint64_t order = mg_repeat_leave();

    if (mg_call_only_posts(call))
        mg_repeat_post(mg_repeat_shortcut(frame), false, order);
    else
        ++*mg_repeat_shortcut(frame)->message.completions;
}

MG_INLINE bool mg_collective_repeat_before(struct mg_shortcut *shortcut,
                                           const struct mg_arguments *given)
{
    uint64_t seq = mg_digest_defer(&shortcut->collective);

    (void)given;
    if (MG_UNLIKELY(!seq))
        return false;
    struct mg_op *entry = mg_thread_next_collective(mg_first_recorder.shown);

    entry->seq = seq;
    mg_repeat_enter(shortcut, entry, mg_repeat_order());
    return true;
}

MG_INLINE void mg_collective_repeat_after(const struct mg_frame *frame, unsigned call)
{
    struct mg_thread_record *shown = mg_first_recorder.shown;

    (void)frame, (void)call;
    shown->collectives++;
    __atomic_thread_fence(__ATOMIC_RELEASE);
    shown->progress += MG_RECORD_ROUND - 1;
}

/* The tokens that it leaves on giving up are those that the general handler sets anyway. */
MG_INLINE bool mg_wait_repeat_before(const struct mg_shortcut *shortcut,
                                     const struct mg_arguments *given)
{
    uint64_t token = mg_await_token(0, mg_repeat_order());
    struct mg_parked *awaited = &mg_parking_end;
    int count = given->mode == MG_MODE_ONE ? 1 : (int)given->count;

    if (MG_UNLIKELY(!given->requests))
        return false;
    for (const MPI_Request *next = given->requests; count > 0; count--, next++) {
        MPI_Request handle = *next;

        MG_FORGET_REGISTERS();
        if (mg_abi_request_is_born_complete(handle))
            continue;
        struct mg_parked *parked = mg_parking_place(handle);

        if (MG_LIKELY(parked->handle == handle)) {
            parked->shown->awaited = token;
            parked->next = awaited;
            awaited = parked;
        } else if (handle != mg_abi_requests.null) {
            return false;
        }
    }
    mg_repeat_awaited = awaited;
    MG_FORGET_REGISTERS();
    mg_repeat_enter(shortcut, mg_repeat_entry(), mg_repeat_order());
    return true;
}

/* A handle that stands twice in an erroneous array makes a loop of the list, which ends too. */
MG_INLINE void mg_wait_repeat_after(const struct mg_frame *frame, unsigned call)
{
    (void)frame, (void)call;
    mg_repeat_leave();
    for (struct mg_parked *parked = mg_repeat_awaited; parked->handle; parked = parked->next) {
        ++*MG_CONTAINER_OF(parked->route, struct mg_shortcut, message.route)->message.completions;
        mg_parking_vacate(parked);
    }
}

MG_INLINE bool mg_iprobe_repeat_before(const struct mg_shortcut *shortcut,
                                       const struct mg_arguments *given)
{
    (void)shortcut, (void)given;
    return true;
}

MG_INLINE void mg_iprobe_repeat_after(const struct mg_frame *frame, unsigned call)
{
    struct mg_shortcut *shortcut = mg_repeat_shortcut(frame);
    struct mg_thread_record *shown = mg_first_recorder.shown;

    (void)call;
    if (MG_UNLIKELY(*(const int *)(intptr_t)shortcut->args[MG_IPROBE_FLAG]))
        return;
    if (MG_LIKELY(shortcut->poll_progress == shown->progress))
        shown->polls++;
    else
        mg_repeat_miss_anew(shortcut);
}

#endif
