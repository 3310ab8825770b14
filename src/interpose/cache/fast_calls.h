/* Records a call that is in the call cache, with no function call. Application thread. This is
   inlined into the fast wrappers, where the call's number is a constant. Every store and branch
   here shows in the benchmark.

   Programs make their calls in cycles, so the next call is foreseen and not looked up. The thread
   remembers the cache entry of its latest call, and each entry the one that followed it. The fast
   wrapper compares that entry's arguments with its own, runs the checks of the entry's place, and
   compares the guard. That is a sum which shows that the entry is of this generation, this call and
   this place, and that the call is not nested. Any other call goes to the general wrapper, which
   finds its entry and afterwards makes it the successor.

   A reader of the record sees the same as if the general handlers had run. A class has up to
   two steps. `before` records the call as in progress, or returns false to pass it to the general
   wrapper. `after` records that the call has succeeded. */
#pragma once

#include "fortran_shims/sentinels.h"
#include "interpose/cache/placement.h"
#include "interpose/cache/sole_thread.h"
#include "interpose/handlers/collectives.h"
#include "interpose/handlers/completion.h"

/* Positions among the arguments of MPI_Isend and MPI_Irecv. */
enum { MG_POST_BUFFER = 0, MG_POST_REQUEST = 6 };

/* Runs in place of `after` if the call failed or its frame has duties, and also leaves the call. */
MG_COLD int mg_fast_end_slowly(struct mg_frame *frame, int result);

/* For a callback that is about to run inside a fast call. The callback may call MPI. */
void mg_fast_interrupt(struct mg_frame *frame);

/* Ties an entry to the place of a call. */
void mg_fast_bind(struct mg_cache_entry *cached, const struct mg_active *active,
                  const uint64_t *record, uint64_t guard);

/* Follows the request of a send or receive that has been posted. `op` is its entry in the ring. */
void mg_fast_post_slowly(const struct mg_cache_entry *cached, const struct mg_op *op,
                         bool receives);

/* Gives back the requests that a wait has taken. */
MG_COLD void mg_fast_put_back(struct mg_tracked *awaited);

/* Whether the frame belongs to a fast call of this thread. */
static inline bool mg_fast_owns(const struct mg_frame *frame)
{
    return mg_context.recorder && mg_cache_owns(&mg_context.recorder->cache, frame);
}

MG_INLINE uint64_t mg_fast_guard(unsigned call, struct mg_caller caller, uint64_t shim_site,
                                 uint64_t generation)
{
    return mg_place_key(&caller, shim_site) + ((uint64_t)call << 20) + generation;
}

/* The entry that is foreseen, if its guard holds. */
MG_INLINE struct mg_cache_entry *mg_fast_find(unsigned call, struct mg_caller caller)
{
    if (MG_UNLIKELY(!mg_context.latest))
        return NULL;
    struct mg_cache_entry *cached = mg_context.latest->successor;
    uint64_t guard =
        mg_fast_guard(call, caller, mg_context.shim.fresh_site, mg_cache_generation_now());

    return MG_LIKELY(cached->guard == guard + MG_WORD(mg_context.frame))
               ? MG_IN_ONE_REGISTER(cached)
               : NULL;
}

/* Runs the checks of the entry's place. If this returns false, mg_fast_script_fits has the last
   word. `slot` is that of the check that failed. */
MG_INLINE bool mg_fast_path_fits(const struct mg_cache_entry *cached, const uint64_t **slot)
{
    mg_checks_run(cached->checks, slot);
    return *slot == cached->last_slot;
}

/* Whether this is a call from Python, and from the same lines. */
bool mg_fast_script_fits(const struct mg_cache_entry *cached, const uint64_t *slot);

/* A probe takes so little time that its path is not checked. Its entry serves while the record
   shows its poll, which is until the thread makes progress. The same helper may come to poll for
   another caller, so every 256th miss goes to the general wrapper. */
MG_INLINE bool mg_fast_poll_fits(const struct mg_cache_entry *cached)
{
    return MG_LIKELY(cached->poll_progress == cached->published->progress) &&
           MG_LIKELY((uint8_t)cached->published->polls);
}

/* The entry of a call that has succeeded, completed for its class; null if it must not be repeated
   by a fast wrapper. */
MG_INLINE struct mg_cache_entry *mg_fast_adopt(const struct mg_active *active,
                                               enum mg_class call_class)
{
    struct mg_recorder *recorder = active->recorder;
    struct mg_cache_entry *cached = active->cached;

    if (call_class == MG_CLASS_IPROBE) {
        const uint64_t *args = active->frame.args;
        uint64_t fingerprint =
            mg_cache_fingerprint(active->frame.call, active->frame.path, args[MG_IPROBE_COMM], 0,
                                 (uint32_t)args[MG_IPROBE_SOURCE], (uint32_t)args[MG_IPROBE_TAG]);

        if (*(const int *)(intptr_t)args[MG_IPROBE_FLAG])
            return NULL;
        cached = mg_cache_find(&recorder->cache, fingerprint);
        cached = cached ? cached : mg_cache_claim(&recorder->cache, fingerprint, 0);
        cached->poll_progress = recorder->published->progress;
    } else if (call_class == MG_CLASS_WAIT) {
        cached->thread_index = recorder->index;
    } else if (call_class != MG_CLASS_COLLECTIVE && !cached->channel) {
        return NULL;
    }
    return cached == &recorder->cache.unkept ? NULL : cached;
}

/* Lets the fast wrapper repeat a call that has succeeded and has no duties. `generation` is from
   before the call's look-ups. */
MG_INLINE void mg_fast_offer(const struct mg_active *active, enum mg_class call_class,
                             struct mg_caller caller, uint64_t generation, size_t arg_count)
{
    const struct mg_frame *frame = &active->frame;

    /* If another fiber has made calls meanwhile, they may have replaced the place or the entry. */
    struct mg_cache_entry *cached =
        mg_context.frame == frame ? mg_fast_adopt(active, call_class) : NULL;

    if (!cached)
        return;
    uint64_t guard =
        mg_fast_guard(frame->call, caller, frame->from_shim ? frame->site : 0, generation);

    if (cached->guard != guard || cached->checks != active->place->checks)
        mg_fast_bind(cached, active, caller.record, guard);
    __builtin_memcpy(cached->args, frame->args, arg_count * sizeof *cached->args);
    if (mg_context.latest)
        mg_context.latest->successor = cached;
    mg_context.latest = cached;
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

MG_INLINE void mg_fast_begin(struct mg_cache_entry *cached)
{
    mg_context.frame = &cached->frame;
    MG_FORGET_REGISTERS();
}

/* The last step before MPI is called, once the general wrapper is ruled out. */
MG_INLINE void mg_fast_commit(struct mg_cache_entry *cached)
{
    mg_context.shim.fresh_site = 0;
    mg_context.latest = cached;
}

enum mg_fast_kind { MG_FAST_COLLECTIVE, MG_FAST_BLOCKING_SEND, MG_FAST_OTHER };

/* A fast call is never inside another call, so `progress` is even here. `seq` is 0 for a call that
   has none. */
MG_INLINE void mg_fast_enter(const struct mg_cache_entry *cached, enum mg_fast_kind kind,
                             uint64_t seq)
{
    struct mg_thread_record *published = cached->published;
    uint64_t progress = published->progress;
    struct mg_op *op = kind == MG_FAST_COLLECTIVE ? mg_thread_next_collective(published)
                                                  : mg_thread_next_entry(published, progress);

    *op = cached->op;
    op->order = progress + 1;
    if (!__builtin_constant_p(seq))
        op->seq = seq;
    if (kind == MG_FAST_BLOCKING_SEND)
        op->is_unlisted = true;
    __atomic_store_n(&published->progress, progress + 1, __ATOMIC_RELEASE);
    if (kind != MG_FAST_BLOCKING_SEND)
        mg_recorder_add_step(cached->trail, &cached->step);
}

/* Returns the call's entry in the ring. */
MG_INLINE const struct mg_op *mg_fast_leave(const struct mg_cache_entry *cached)
{
    struct mg_thread_record *published = cached->published;
    uint64_t order = published->progress++;

    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return mg_thread_next_entry(published, order);
}

MG_INLINE uint64_t mg_fast_count(struct mg_channel *channel)
{
    return mg_tables_count(&channel->count, mg_sole_thread_has_company());
}

MG_INLINE MPI_Request mg_fast_request(const struct mg_cache_entry *cached)
{
    return *(const MPI_Request *)(intptr_t)cached->args[MG_POST_REQUEST];
}

MG_INLINE void mg_fast_post(const struct mg_cache_entry *cached, const struct mg_op *op,
                            bool receives)
{
    MPI_Request handle = mg_fast_request(cached);

    if (!receives && mg_abi_request_is_born_complete(handle))
        return;
    struct mg_tracked *slot = mg_request_slot_of(handle);

    if (mg_sole_thread_has_company() || MG_UNLIKELY(mg_abi_request_is_born_complete(handle)) ||
        MG_UNLIKELY(!mg_request_slot_claim(slot, false))) {
        mg_fast_post_slowly(cached, op, receives);
        return;
    }
    mg_request_show(slot->published, op, mg_tables_count(&cached->comm->posted, false),
                    cached->args[MG_POST_BUFFER]);
    mg_request_slot_fill(slot, handle, cached->comm, receives ? cached->channel : NULL,
                         receives ? MG_TRACKED_RECEIVES : 0);
}

/* See `is_unlisted` in record/op.h. */
MG_INLINE void mg_fast_list_send(const struct mg_cache_entry *cached)
{
    mg_channel_show_send(cached->channel, &cached->op);
    mg_recorder_add_step(cached->trail, &cached->step);
}

MG_INLINE bool mg_send_fast_before(struct mg_cache_entry *cached, const struct mg_arguments *given)
{
    bool blocks = !mg_call_only_posts(given->call);

    if (!blocks)
        mg_channel_show_send(cached->channel, &cached->op);
    mg_fast_enter(cached, blocks ? MG_FAST_BLOCKING_SEND : MG_FAST_OTHER,
                  mg_fast_count(cached->channel));
    return true;
}

MG_INLINE void mg_send_fast_after(const struct mg_cache_entry *cached, unsigned call)
{
    const struct mg_op *op = mg_fast_leave(cached);

    if (mg_call_only_posts(call))
        mg_fast_post(cached, op, false);
    else
        mg_fast_list_send(cached);
}

MG_INLINE bool mg_recv_fast_before(struct mg_cache_entry *cached, const struct mg_arguments *given)
{
    (void)given;
    mg_fast_enter(cached, MG_FAST_OTHER, 0);
    return true;
}

MG_INLINE void mg_recv_fast_after(const struct mg_cache_entry *cached, unsigned call)
{
    const struct mg_op *op = mg_fast_leave(cached);

    if (mg_call_only_posts(call))
        mg_fast_post(cached, op, true);
    else
        mg_fast_count(cached->channel);
}

MG_INLINE void mg_collective_fast_after(const struct mg_cache_entry *cached, unsigned call)
{
    struct mg_thread_record *published = cached->published;

    (void)call;
    published->collectives++;
    __atomic_thread_fence(__ATOMIC_RELEASE);
    published->progress += MG_RECORD_ROUND - 1;
}

/* If this refuses, some requests are already marked as awaited. That does no harm, because the
   general handler gives them the same mark. */
MG_INLINE bool mg_wait_fast_before(struct mg_cache_entry *cached, const struct mg_arguments *given)
{
    uint64_t token =
        mg_await_token((uint32_t)cached->thread_index, cached->published->progress + 1);
    struct mg_tracked *awaited = NULL;
    int count = given->mode == MG_MODE_ONE ? 1 : (int)given->count;

    if (MG_UNLIKELY(!given->requests))
        return false;
    for (const MPI_Request *next = given->requests; count > 0; count--, next++) {
        MPI_Request handle = *next;

        if (mg_abi_request_is_born_complete(handle))
            continue;
        struct mg_tracked *slot = mg_request_slot_of(handle);
        bool is_taken =
            mg_request_slot_seize(slot, MG_CACHE_WORD(handle), mg_sole_thread_has_company());

        if (MG_LIKELY(is_taken)) {
            slot->published->awaited = token;
            slot->next = awaited;
            awaited = slot;
        }
        if (MG_UNLIKELY(is_taken ? slot->flags & MG_TRACKED_WILDCARD
                                 : handle != mg_abi_requests.null)) {
            mg_fast_put_back(awaited);
            return false;
        }
    }
    cached->awaited = awaited;
    mg_fast_enter(cached, MG_FAST_OTHER, 0);
    return true;
}

MG_INLINE void mg_fast_finish_awaited(const struct mg_cache_entry *cached)
{
    for (struct mg_tracked *slot = cached->awaited, *next; slot; slot = next) {
        next = slot->next;
        if (slot->channel)
            mg_fast_count(slot->channel);
        mg_request_slot_vacate(slot);
    }
}

MG_INLINE void mg_wait_fast_after(const struct mg_cache_entry *cached, unsigned call)
{
    (void)call;
    mg_fast_leave(cached);
    mg_fast_finish_awaited(cached);
}

MG_INLINE void mg_iprobe_fast_after(const struct mg_cache_entry *cached, unsigned call)
{
    (void)call;
    if (MG_LIKELY(!*(const int *)(intptr_t)cached->args[MG_IPROBE_FLAG]))
        cached->published->polls++;
}
