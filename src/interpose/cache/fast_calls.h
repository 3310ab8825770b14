/* Records a call by its fast path. Application thread. This is inlined into the wrappers, where the
   call's number is a constant. Every store and branch here shows in the benchmark.

   A reader of the record sees the same as if the general handlers had run. Each class has two
   steps. `before` records the call as in progress, or returns false to pass it to the general
   wrapper. `after` records that the call has succeeded. */
#pragma once

#include "fortran_shims/sentinels.h"
#include "interpose/cache/fast_paths.h"
#include "interpose/handlers/point_to_point.h"
#include "interpose/objects/digest.h"

#include <string.h>

/* The fast wrappers have a section of their own, which starts on a page boundary. The position of
   code in its page affects the processor's caches, so unrelated changes must not move it. */
#define MG_FAST_WRAPPER __attribute__((section("mg_fast_calls")))
#define MG_BEGIN_FAST_WRAPPERS                                                                     \
    __asm__(".pushsection mg_fast_calls, \"ax\"; .balign 4096; .popsection")

/* Positions among the arguments. */
enum { MG_POST_REQUEST = 6, MG_IPROBE_FLAG = 3 };

/* The list of fast requests that the wait in progress is waiting for. */
extern __attribute__((visibility("hidden"))) struct mg_fast_request *mg_fast_awaited;

/* Runs in place of `after` if the call failed or its frame has duties, and also leaves the call.
   The frame is passed by value, which saves the wrapper a register. */
MG_COLD int mg_fast_end_slowly(struct mg_frame frame, int result);

/* For a callback that is about to run inside a fast call. The callback may call MPI. */
void mg_fast_interrupt(const struct mg_frame *frame);

/* The rare cases of mg_fast_post and mg_iprobe_fast_after. */
void mg_fast_post_slowly(const struct mg_fast_path *fast_path, MPI_Request handle, uint64_t order);
void mg_fast_miss_anew(struct mg_fast_path *fast_path);

MG_INLINE struct mg_fast_path *mg_fast_path_of(const struct mg_frame *frame)
{
    return MG_CONTAINER_OF(frame->args, struct mg_fast_path, args);
}

/* Stores a pointer argument, which may differ from the last call's. Returns false if it may be a
   Fortran sentinel, which only the general wrapper translates. */
MG_INLINE bool mg_fast_admit(struct mg_fast_path *fast_path, unsigned index, const void *argument)
{
    if (MG_LIKELY(fast_path->args[index] == MG_WORD(argument)))
        return true;
    if (MG_UNLIKELY(mg_sentinel_is_possible(argument)))
        return false;
    fast_path->args[index] = MG_WORD(argument);
    return true;
}

MG_INLINE void mg_fast_begin(struct mg_frame *frame, const struct mg_fast_path *fast_path)
{
    *frame = fast_path->frame;
    mg_context.shim.fresh_site = 0;
    mg_context.frame = frame;
    MG_FORGET_REGISTERS();
}

MG_INLINE void mg_fast_step_back(const struct mg_frame *frame)
{
    mg_context.shim.fresh_site = frame->site == mg_context.shim.site ? frame->site : 0;
    mg_context.frame = NULL;
}

/* A fast path is never taken inside another call, so `progress` is even here. */
MG_INLINE uint64_t mg_fast_order(void)
{
    return mg_first_recorder.published->progress + 1;
}

MG_INLINE struct mg_op *mg_fast_entry(void)
{
    return mg_thread_next_entry(mg_first_recorder.published, mg_first_recorder.published->progress);
}

MG_INLINE void mg_fast_enter(const struct mg_fast_path *fast_path, struct mg_op *entry,
                             uint64_t order)
{
    struct mg_thread_record *published = mg_first_recorder.published;

    __atomic_store_n(&entry->order, fast_path->mark + order, __ATOMIC_RELEASE);
    __atomic_store_n(&published->progress, order, __ATOMIC_RELEASE);
}

/* Returns the call's order. */
MG_INLINE uint64_t mg_fast_leave(void)
{
    uint64_t order = mg_first_recorder.published->progress++;

    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return order;
}

MG_INLINE void mg_fast_post(const struct mg_fast_path *fast_path, bool sends, uint64_t order)
{
    MPI_Request handle = *(const MPI_Request *)(intptr_t)fast_path->args[MG_POST_REQUEST];
    struct mg_fast_request *fast_request = mg_fast_requests_place(handle);

    if (mg_abi_request_is_born_complete(handle)) {
        if (!sends)
            ++*fast_path->message.completions;
    } else if (MG_LIKELY(!fast_request->handle)) {
        fast_request->handle = handle;
        fast_request->route = &fast_path->message.route;
        if (sends)
            fast_request->published->seq = fast_path->message.route.channel->count;
        fast_request->published->order = fast_path->mark + order;
    } else {
        mg_fast_post_slowly(fast_path, handle, order);
    }
}

MG_INLINE bool mg_send_fast_before(const struct mg_fast_path *fast_path,
                                   const struct mg_arguments *given)
{
    struct mg_channel *channel = fast_path->message.route.channel;
    uint64_t seq = ++channel->count;

    (void)given;
    memcpy((char *)channel + offsetof(struct mg_channel, last_bytes), fast_path->message.latest,
           sizeof fast_path->message.latest);
    uint64_t order = mg_fast_order();
    struct mg_op *entry = mg_fast_entry();

    entry->seq = seq;
    mg_fast_enter(fast_path, entry, order);
    return true;
}

MG_INLINE void mg_send_fast_after(const struct mg_frame *frame, unsigned call)
{
    uint64_t order = mg_fast_leave();

    if (mg_call_only_posts(call))
        mg_fast_post(mg_fast_path_of(frame), true, order);
}

MG_INLINE bool mg_recv_fast_before(const struct mg_fast_path *fast_path,
                                   const struct mg_arguments *given)
{
    (void)given;
    mg_fast_enter(fast_path, mg_fast_entry(), mg_fast_order());
    return true;
}

MG_INLINE void mg_recv_fast_after(const struct mg_frame *frame, unsigned call)
{
    uint64_t order = mg_fast_leave();

    if (mg_call_only_posts(call))
        mg_fast_post(mg_fast_path_of(frame), false, order);
    else
        ++*mg_fast_path_of(frame)->message.completions;
}

MG_INLINE bool mg_collective_fast_before(struct mg_fast_path *fast_path,
                                         const struct mg_arguments *given)
{
    uint64_t seq = mg_digest_defer(&fast_path->collective);

    (void)given;
    if (MG_UNLIKELY(!seq))
        return false;
    struct mg_op *entry = mg_thread_next_collective(mg_first_recorder.published);

    entry->seq = seq;
    mg_fast_enter(fast_path, entry, mg_fast_order());
    return true;
}

MG_INLINE void mg_collective_fast_after(const struct mg_frame *frame, unsigned call)
{
    struct mg_thread_record *published = mg_first_recorder.published;

    (void)frame, (void)call;
    published->collectives++;
    __atomic_thread_fence(__ATOMIC_RELEASE);
    published->progress += MG_RECORD_ROUND - 1;
}

/* If this returns false, some requests are already marked as awaited. That does no harm, because
   the general handler gives them the same mark. */
MG_INLINE bool mg_wait_fast_before(const struct mg_fast_path *fast_path,
                                   const struct mg_arguments *given)
{
    uint64_t token = mg_await_token(0, mg_fast_order());
    struct mg_fast_request *awaited = &mg_fast_requests_end;
    int count = given->mode == MG_MODE_ONE ? 1 : (int)given->count;

    if (MG_UNLIKELY(!given->requests))
        return false;
    for (const MPI_Request *next = given->requests; count > 0; count--, next++) {
        MPI_Request handle = *next;

        MG_FORGET_REGISTERS();
        if (mg_abi_request_is_born_complete(handle))
            continue;
        struct mg_fast_request *fast_request = mg_fast_requests_place(handle);

        if (MG_LIKELY(fast_request->handle == handle)) {
            fast_request->published->awaited = token;
            fast_request->next = awaited;
            awaited = fast_request;
        } else if (handle != mg_abi_requests.null) {
            return false;
        }
    }
    mg_fast_awaited = awaited;
    MG_FORGET_REGISTERS();
    mg_fast_enter(fast_path, mg_fast_entry(), mg_fast_order());
    return true;
}

/* A handle that is in the array twice, which is an error, makes the list circular. The loop still
   ends, because it clears each handle that it visits. */
MG_INLINE void mg_wait_fast_after(const struct mg_frame *frame, unsigned call)
{
    (void)frame, (void)call;
    mg_fast_leave();
    for (struct mg_fast_request *fast_request = mg_fast_awaited; fast_request->handle;
         fast_request = fast_request->next) {
        ++*MG_CONTAINER_OF(fast_request->route, struct mg_fast_path, message.route)
               ->message.completions;
        mg_fast_requests_vacate(fast_request);
    }
}

MG_INLINE bool mg_iprobe_fast_before(const struct mg_fast_path *fast_path,
                                     const struct mg_arguments *given)
{
    (void)fast_path, (void)given;
    return true;
}

MG_INLINE void mg_iprobe_fast_after(const struct mg_frame *frame, unsigned call)
{
    struct mg_fast_path *fast_path = mg_fast_path_of(frame);
    struct mg_thread_record *published = mg_first_recorder.published;

    (void)call;
    if (MG_UNLIKELY(*(const int *)(intptr_t)fast_path->args[MG_IPROBE_FLAG]))
        return;
    if (MG_LIKELY(fast_path->poll_progress == published->progress))
        published->polls++;
    else
        mg_fast_miss_anew(fast_path);
}
