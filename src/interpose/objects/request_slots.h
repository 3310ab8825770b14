/* Follows ordinary requests without a lock. Application thread.

   The hash of a handle gives its slot, both in private memory and in the record. A request that
   finds its slot in use goes to the table of requests.h, and so does every request in strict mode.
   Code that does more than complete a request gets it from mg_request_find, which moves it there.

   A slot's key is 0, a handle, or a handle with MG_SLOT_TAKEN. Only the thread that has taken a
   slot touches the rest of it. A wait takes its requests before it calls MPI, because MPI may give
   their handles to another thread before it returns.

   A slot holds no reference to its communicator, so the slots are cleared when that is freed. */
#pragma once

#include "interpose/objects/requests.h"

enum { MG_REQUEST_SLOT_BITS = 9, MG_REQUEST_SLOTS = 1 << MG_REQUEST_SLOT_BITS };

#define MG_SLOT_TAKEN (UINT64_C(1) << 63)

extern __attribute__((visibility("hidden"))) struct mg_tracked mg_request_slots[MG_REQUEST_SLOTS];

MG_INLINE struct mg_tracked *mg_request_slot_of(MPI_Request handle)
{
    struct mg_tracked *slot =
        &mg_request_slots[((uint32_t)MG_WORD(handle) * 0x9e3779b1U) >> (32 - MG_REQUEST_SLOT_BITS)];

    return MG_IN_ONE_REGISTER(slot);
}

MG_INLINE uint64_t mg_request_slot_key(const struct mg_tracked *slot)
{
    return __atomic_load_n(&slot->node.key, __ATOMIC_RELAXED);
}

MG_INLINE bool mg_request_is_in_slot(const struct mg_tracked *tracked)
{
    return (uintptr_t)tracked - (uintptr_t)mg_request_slots < sizeof mg_request_slots;
}

/* Whether the request is in its slot, and not taken. */
MG_INLINE bool mg_request_slot_holds(MPI_Request handle)
{
    return mg_request_slot_key(mg_request_slot_of(handle)) == MG_CACHE_WORD(handle);
}

/* Takes the slot if its key is `expected`. */
MG_INLINE bool mg_request_slot_seize(struct mg_tracked *slot, uint64_t expected, bool is_shared)
{
    if (MG_UNLIKELY(mg_request_slot_key(slot) != expected))
        return false;
    if (MG_UNLIKELY(is_shared))
        return __atomic_compare_exchange_n(&slot->node.key, &expected, expected | MG_SLOT_TAKEN,
                                           false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->node.key, expected | MG_SLOT_TAKEN, __ATOMIC_RELAXED);
    return true;
}

/* The same for a free slot. A rank's only thread fills it before anything else can look. */
MG_INLINE bool mg_request_slot_claim(struct mg_tracked *slot, bool is_shared)
{
    return MG_UNLIKELY(is_shared) ? mg_request_slot_seize(slot, 0, true)
                                  : !mg_request_slot_key(slot);
}

/* Null if the request is not in its slot, or is taken. */
MG_INLINE struct mg_tracked *mg_request_slot_take(MPI_Request handle)
{
    struct mg_tracked *slot = mg_request_slot_of(handle);

    return mg_request_slot_seize(slot, MG_CACHE_WORD(handle), mg_tables_need_lock()) ? slot : NULL;
}

/* For a taken request that is still pending. */
MG_INLINE void mg_request_slot_put_back(struct mg_tracked *slot)
{
    __atomic_store_n(&slot->node.key, mg_request_slot_key(slot) & ~MG_SLOT_TAKEN, __ATOMIC_RELEASE);
}

/* Forgets a taken request. */
MG_INLINE void mg_request_slot_vacate(struct mg_tracked *slot)
{
    slot->published->op.kind = MG_OP_NONE;
    __atomic_store_n(&slot->node.key, 0, __ATOMIC_RELEASE);
}

/* Counts a taken request that has completed. `status` may be null unless it has a wildcard. */
MG_INLINE void mg_request_slot_finish(struct mg_tracked *slot, const MPI_Status *status)
{
    if (slot->channel)
        mg_channel_count_receive(slot->channel);
    else if (MG_UNLIKELY(slot->flags & MG_TRACKED_WILDCARD))
        mg_request_count_wildcard(slot->comm, status);
    mg_request_slot_vacate(slot);
}

/* Like mg_request_post, but it takes the lock. */
void mg_request_post_locking(MPI_Request handle, const struct mg_op *op, struct mg_comm_state *comm,
                             struct mg_channel *channel, uint32_t flags, uint64_t buffer);

/* Fills a slot that has been claimed, except for its entry in the record, and lets it be found. */
MG_INLINE void mg_request_slot_fill(struct mg_tracked *slot, MPI_Request handle,
                                    struct mg_comm_state *comm, struct mg_channel *channel,
                                    uint32_t flags)
{
    slot->flags = flags;
    slot->channel = channel;
    __atomic_store_n(&slot->comm, comm, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->node.key, MG_CACHE_WORD(handle), __ATOMIC_RELEASE);
}

/* Follows what a non-blocking call has started, outside strict mode. `channel` is null unless it is
   a receive that is to be counted there. Do not hold the lock. */
MG_INLINE void mg_request_slot_post(MPI_Request handle, const struct mg_op *op,
                                    struct mg_comm_state *comm, struct mg_channel *channel,
                                    uint32_t flags, uint64_t buffer)
{
    struct mg_tracked *slot = mg_request_slot_of(handle);
    bool is_complete = mg_abi_request_is_born_complete(handle);

    if (is_complete && !(flags & MG_TRACKED_WILDCARD)) {
        if (channel)
            mg_channel_count_receive(channel);
    } else if (MG_UNLIKELY(is_complete || !mg_request_slot_claim(slot, mg_tables_need_lock()))) {
        mg_request_post_locking(handle, op, comm, channel, flags, buffer);
    } else {
        mg_request_show(slot->published, op, mg_request_next_posted(comm), buffer);
        mg_request_slot_fill(slot, handle, comm, channel, flags);
    }
}

/* Call this once the rank has its record. */
void mg_request_slots_open(void);

/* Hold the tables' lock for the three functions below. */

/* Moves a taken request to the table. */
void mg_request_slot_move_out(struct mg_tracked *slot, MPI_Request handle);

/* Moves the requests of a communicator that is being freed. */
void mg_request_slots_clear(struct mg_comm_state *comm);

/* For MPI_Cancel of a request that another thread has taken, and will count as if it had not been
   cancelled. */
void mg_request_slot_lose_count(MPI_Request handle);
