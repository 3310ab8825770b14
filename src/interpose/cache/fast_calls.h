/* Records a call that is in the call cache, with no function call. Application thread. This is
   inlined into the fast wrappers, where the call's number is a constant. Every store and branch
   here shows in the benchmark.

   A reader of the record sees the same as if the general handlers had run. Each class has three
   steps. `find` gives the cache entry. `before` records the call as in progress. Both may refuse,
   which passes the call to the general wrapper. `after` records that the call has succeeded. */
#pragma once

#include "fortran_shims/sentinels.h"
#include "interpose/handlers/collectives.h"
#include "interpose/handlers/completion.h"

/* The fast wrappers have a section of their own, which starts on a page boundary. The position of
   code in its page affects the processor's caches, so unrelated changes must not move it. */
#define MG_FAST_WRAPPER __attribute__((section("mg_fast_calls")))
#define MG_BEGIN_FAST_WRAPPERS                                                                     \
    __asm__(".pushsection mg_fast_calls, \"ax\"; .balign 4096; .popsection")

/* Positions among the arguments of MPI_Isend and MPI_Irecv. */
enum { MG_POST_BUFFER = 0, MG_POST_REQUEST = 6 };

/* Runs in place of `after` if the call failed or its frame has duties, and also leaves the call. */
MG_COLD int mg_fast_end_slowly(struct mg_frame *frame, int result);

/* For a callback that is about to run inside a fast call. The callback may call MPI. */
void mg_fast_interrupt(const struct mg_frame *frame);

/* Gives back the requests that a wait has taken. */
MG_COLD void mg_fast_put_back(struct mg_tracked *awaited);

/* Whether the frame belongs to a fast call of this thread. */
static inline bool mg_fast_owns(const struct mg_frame *frame)
{
    return mg_context.recorder && mg_cache_owns(&mg_context.recorder->cache, frame);
}

/* The hash of the call and its path. Returns false if the place is new. A nested call gets another
   hash, so it finds no cache entry, and neither does a call from Python. */
MG_INLINE bool mg_fast_place(const struct mg_recorder *recorder, unsigned call,
                             struct mg_caller caller, uint64_t *hash)
{
    uint64_t key = mg_place_key(call, &caller, mg_context.shim.fresh_site);
    size_t checked = 0;
    const struct mg_place *place = mg_places_search(&recorder->places, &key, &checked);

    if (MG_UNLIKELY(!place))
        return false;
    *hash = place->hash + MG_WORD(mg_context.frame);
    return true;
}

/* Stores a pointer argument, which may differ from the last call's. Returns false if it may be a
   Fortran sentinel, which only the general wrapper translates. */
MG_INLINE bool mg_fast_admit(struct mg_cache_entry *cached, unsigned index, const void *argument)
{
    if (MG_LIKELY(cached->args[index] == MG_WORD(argument)))
        return true;
    if (MG_UNLIKELY(mg_sentinel_is_possible(argument)))
        return false;
    cached->args[index] = MG_WORD(argument);
    return true;
}

MG_INLINE void mg_fast_begin(struct mg_frame *frame, const struct mg_cache_entry *cached)
{
    *frame = cached->frame;
    mg_context.frame = frame;
    MG_FORGET_REGISTERS();
}

/* A fast call is never inside another call, so `progress` is even here. `seq` is 0 for a call that
   has none. */
MG_INLINE void mg_fast_enter(const struct mg_recorder *recorder,
                             const struct mg_cache_entry *cached, bool is_collective, uint64_t seq)
{
    struct mg_thread_record *published = recorder->published;
    uint64_t progress = published->progress;
    struct mg_op *op = is_collective ? mg_thread_next_collective(published)
                                     : mg_thread_next_entry(published, progress);

    *op = cached->op;
    op->order = progress + 1;
    if (!__builtin_constant_p(seq))
        op->seq = seq;
    __atomic_store_n(&published->progress, progress + 1, __ATOMIC_RELEASE);
    mg_recorder_add_step(recorder, cached->step);
    mg_context.shim.fresh_site = 0;
}

/* Returns the call's entry in the ring. */
MG_INLINE const struct mg_op *mg_fast_leave(void)
{
    struct mg_thread_record *published = mg_context.recorder->published;
    uint64_t order = published->progress++;

    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return mg_thread_next_entry(published, order);
}

MG_INLINE void mg_fast_post(const struct mg_cache_entry *cached, const struct mg_op *op,
                            bool receives)
{
    if (receives && !cached->channel)
        __builtin_unreachable();
    mg_request_slot_post(*(const MPI_Request *)(intptr_t)cached->args[MG_POST_REQUEST], op,
                         cached->comm, receives ? cached->channel : NULL,
                         receives ? MG_TRACKED_RECEIVES : 0, cached->args[MG_POST_BUFFER]);
}

/* A wildcard and MPI_PROC_NULL have no channel. */
MG_INLINE struct mg_cache_entry *mg_fast_find_message(struct mg_cache *cache, uint64_t place_hash,
                                                      struct mg_message message)
{
    struct mg_cache_entry *cached =
        mg_cache_find(cache, mg_message_fingerprint(place_hash, &message));

    return MG_LIKELY(cached && cached->channel) ? cached : NULL;
}

MG_INLINE struct mg_cache_entry *mg_send_fast_find(struct mg_cache *cache, uint64_t place_hash,
                                                   const struct mg_arguments *given)
{
    return mg_fast_find_message(cache, place_hash, mg_send_message(given));
}

MG_INLINE bool mg_send_fast_before(struct mg_recorder *recorder, struct mg_cache_entry *cached,
                                   const struct mg_arguments *given)
{
    (void)given;
    mg_fast_enter(recorder, cached, false, mg_channel_count_send(cached->channel, &cached->op));
    return true;
}

MG_INLINE void mg_send_fast_after(const struct mg_frame *frame, unsigned call)
{
    const struct mg_op *op = mg_fast_leave();

    if (mg_call_only_posts(call))
        mg_fast_post(mg_cache_entry_of(frame), op, false);
}

MG_INLINE struct mg_cache_entry *mg_recv_fast_find(struct mg_cache *cache, uint64_t place_hash,
                                                   const struct mg_arguments *given)
{
    return mg_fast_find_message(cache, place_hash, mg_recv_message(given));
}

MG_INLINE bool mg_recv_fast_before(struct mg_recorder *recorder, struct mg_cache_entry *cached,
                                   const struct mg_arguments *given)
{
    (void)given;
    mg_fast_enter(recorder, cached, false, 0);
    return true;
}

MG_INLINE void mg_recv_fast_after(const struct mg_frame *frame, unsigned call)
{
    const struct mg_op *op = mg_fast_leave();

    if (mg_call_only_posts(call))
        mg_fast_post(mg_cache_entry_of(frame), op, true);
    else
        mg_channel_count_receive(mg_cache_entry_of(frame)->channel);
}

/* The general wrapper sets the digest's marks. */
MG_INLINE struct mg_cache_entry *mg_collective_fast_find(struct mg_cache *cache,
                                                         uint64_t place_hash,
                                                         const struct mg_arguments *given)
{
    struct mg_cache_entry *cached =
        mg_collective_is_uniform(given)
            ? mg_cache_find(cache, mg_collective_fingerprint(place_hash, given))
            : NULL;

    return MG_LIKELY(cached && (cached->comm->seq + 1) % MG_DIGEST_MARK_STEP) ? cached : NULL;
}

MG_INLINE bool mg_collective_fast_before(struct mg_recorder *recorder,
                                         struct mg_cache_entry *cached,
                                         const struct mg_arguments *given)
{
    uint64_t seq = mg_digest_begin(cached);

    (void)given;
    mg_digest_end(cached->comm, seq);
    mg_fast_enter(recorder, cached, true, seq);
    return true;
}

MG_INLINE void mg_collective_fast_after(const struct mg_frame *frame, unsigned call)
{
    struct mg_thread_record *published = mg_context.recorder->published;

    (void)frame, (void)call;
    published->collectives++;
    __atomic_thread_fence(__ATOMIC_RELEASE);
    published->progress += MG_RECORD_ROUND - 1;
}

MG_INLINE struct mg_cache_entry *mg_wait_fast_find(struct mg_cache *cache, uint64_t place_hash,
                                                   const struct mg_arguments *given)
{
    return given->requests ? mg_cache_find(cache, mg_wait_fingerprint(place_hash)) : NULL;
}

/* If this refuses, some requests are already marked as awaited. That does no harm, because the
   general handler gives them the same mark. */
MG_INLINE bool mg_wait_fast_before(struct mg_recorder *recorder, struct mg_cache_entry *cached,
                                   const struct mg_arguments *given)
{
    uint64_t token = mg_await_token(recorder->index, recorder->published->progress + 1);
    struct mg_tracked *awaited = NULL;
    int count = given->mode == MG_MODE_ONE ? 1 : (int)given->count;

    for (const MPI_Request *next = given->requests; count > 0; count--, next++) {
        MPI_Request handle = *next;

        if (mg_abi_request_is_born_complete(handle))
            continue;
        struct mg_tracked *slot = mg_request_slot_take(handle);

        if (MG_LIKELY(slot)) {
            slot->published->awaited = token;
            slot->next = awaited;
            awaited = slot;
        }
        if (MG_UNLIKELY(slot ? slot->flags & MG_TRACKED_WILDCARD
                             : handle != mg_abi_requests.null)) {
            mg_fast_put_back(awaited);
            return false;
        }
    }
    recorder->awaited = awaited;
    mg_fast_enter(recorder, cached, false, 0);
    return true;
}

MG_INLINE void mg_wait_fast_after(const struct mg_frame *frame, unsigned call)
{
    (void)frame, (void)call;
    mg_fast_leave();
    for (struct mg_tracked *slot = mg_context.recorder->awaited, *next; slot; slot = next) {
        next = slot->next;
        if (slot->channel)
            mg_channel_count_receive(slot->channel);
        mg_request_slot_vacate(slot);
    }
}
