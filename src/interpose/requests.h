/* Follows requests from their posting to their completion. Application thread, under the tables'
   lock unless a function says otherwise.

   Every request is followed, in private memory, so that message counts stay exact. The record shows
   as many as it has room for. */
#ifndef MG_INTERPOSE_REQUESTS_H
#define MG_INTERPOSE_REQUESTS_H

#include "interpose/channels.h"
#include "interpose/entry.h"

enum mg_tracked_flag {
    MG_TRACKED_ACTIVE = 1 << 0,
    MG_TRACKED_RECEIVES = 1 << 1,
    MG_TRACKED_WILDCARD = 1 << 2,
    MG_TRACKED_CANCELLING = 1 << 3,
    MG_TRACKED_PERSISTENT = 1 << 4,
    MG_TRACKED_AWAITED = 1 << 5, /* by a call in progress, within which MPI may reuse the handle */
    MG_TRACKED_SHARED = 1 << 6, /* no request, but a handle that MPI gives to many completed ones */
    MG_TRACKED_NEEDS_STATUS = MG_TRACKED_WILDCARD | MG_TRACKED_CANCELLING,
};

struct mg_persistent {
    struct mg_op op;
    struct mg_origin *origin;
    int partitions, ready;
};

/* A request, or one part of an epoch. */
struct mg_tracked {
    struct mg_node node;
    uint32_t flags;
    struct mg_request_record *shown; /* null while inactive, or if the record had no room */
    struct mg_comm_state *comm;      /* holds a reference */
    struct mg_channel *channel;      /* null for a wildcard, and for what is no message */
    struct mg_tracked *partner;      /* completes together with this one */
    struct mg_persistent *persistent;
    struct mg_origin *origin; /* where it is counted while the record has no room for it */
};

struct mg_requests {
    struct mg_map by_handle;
    struct mg_tracked *spare; /* chained by `partner`, and never freed */
    uint64_t posted;
    uint32_t free_count;
    struct mg_request_record *free_slots[MG_RECORD_REQUESTS];
};

extern __attribute__((visibility("hidden"))) struct mg_requests mg_requests;

/* The rarer halves of the functions below. */
bool mg_request_restock(struct mg_comm_state *comm);
bool mg_request_find_slot(struct mg_tracked *tracked, const struct mg_op *op);
bool mg_request_settle_reuse(struct mg_tracked *old, struct mg_tracked *tracked);
void mg_request_finish_slowly(struct mg_tracked *tracked, const MPI_Status *status, bool locked);

/* Null without memory, and then the communicator is flagged. */
MG_INLINE struct mg_tracked *mg_request_new(struct mg_comm_state *comm, struct mg_channel *channel,
                                            uint32_t flags)
{
    if (MG_UNLIKELY(!mg_requests.spare) && !mg_request_restock(comm))
        return NULL;
    struct mg_tracked *tracked = mg_requests.spare;

    mg_requests.spare = tracked->partner;
    tracked->partner = NULL;
    tracked->flags = flags;
    tracked->comm = comm;
    tracked->channel = channel;
    comm->references++;
    return tracked;
}

/* Makes it pending. */
MG_INLINE void mg_request_activate(struct mg_tracked *tracked, const struct mg_op *op)
{
    tracked->flags |= MG_TRACKED_ACTIVE;
    if (MG_UNLIKELY(mg_requests.free_count == 0) && !mg_request_find_slot(tracked, op))
        return;
    struct mg_request_record *shown = mg_requests.free_slots[--mg_requests.free_count];

    shown->awaited = 0;
    shown->posted = ++mg_requests.posted;
    shown->op = *op;
    tracked->shown = shown;
}

MG_INLINE void mg_request_bind(struct mg_tracked *tracked, MPI_Request handle)
{
    struct mg_tracked *old = mg_map_find(&mg_requests.by_handle, MG_WORD(handle));

    if (MG_LIKELY(!old) || mg_request_settle_reuse(old, tracked))
        mg_map_add(&mg_requests.by_handle, &tracked->node, MG_WORD(handle));
}

MG_INLINE struct mg_tracked *mg_request_find(MPI_Request handle)
{
    return mg_map_find(&mg_requests.by_handle, MG_WORD(handle));
}

/* Follows what a non-blocking call has started, unless it is over already. Returns the record's
   copy of `op`, or null if there is none. */
MG_INLINE struct mg_op *mg_request_post(MPI_Request handle, const struct mg_op *op,
                                        struct mg_comm_state *comm, struct mg_channel *channel,
                                        uint32_t flags)
{
    if (mg_abi_request_is_born_complete(handle)) {
        if (MG_UNLIKELY(flags & MG_TRACKED_WILDCARD))
            mg_comm_lose_count(comm);
        else if (MG_UNLIKELY(flags & MG_TRACKED_RECEIVES))
            channel->count++;
        return NULL;
    }
    struct mg_tracked *tracked = mg_request_new(comm, channel, flags);
    if (MG_UNLIKELY(!tracked))
        return NULL;
    mg_request_activate(tracked, op);
    mg_request_bind(tracked, handle);
    return MG_LIKELY(tracked->shown) ? &tracked->shown->op : NULL;
}

MG_INLINE void mg_request_hide(struct mg_tracked *tracked)
{
    tracked->shown->op.kind = MG_OP_NONE;
    mg_requests.free_slots[mg_requests.free_count++] = tracked->shown;
    tracked->shown = NULL;
}

MG_INLINE void mg_request_recycle(struct mg_tracked *tracked)
{
    mg_map_remove(&mg_requests.by_handle, &tracked->node);
    mg_comm_release(tracked->comm);
    tracked->flags = 0;
    tracked->partner = mg_requests.spare;
    mg_requests.spare = tracked;
}

/* It has completed, with its partners. `status` may be null unless MG_TRACKED_NEEDS_STATUS, and
   `locked` is what mg_tables_lock returned. */
MG_INLINE void mg_request_finish(struct mg_tracked *tracked, const MPI_Status *status, bool locked)
{
    const uint32_t unusual = MG_TRACKED_NEEDS_STATUS | MG_TRACKED_PERSISTENT;

    if (MG_UNLIKELY((tracked->flags & unusual) || tracked->partner || !tracked->shown)) {
        mg_request_finish_slowly(tracked, status, locked);
        return;
    }
    if (tracked->flags & MG_TRACKED_RECEIVES)
        tracked->channel->count++;
    mg_request_hide(tracked);
    mg_request_recycle(tracked);
}

/* Marks it and its partners with a token. Returns false if the record does not show them all. */
MG_INLINE bool mg_request_await(struct mg_tracked *tracked, uint64_t token)
{
    bool all_shown = true;

    do {
        if (MG_LIKELY(tracked->shown))
            tracked->shown->awaited = token;
        else
            all_shown = false;
        tracked = tracked->partner;
    } while (MG_UNLIKELY(tracked));
    return all_shown;
}

/* Follows an inactive persistent request. Null without memory. */
struct mg_tracked *mg_request_post_persistent(MPI_Request handle, const struct mg_op *op,
                                              struct mg_comm_state *comm,
                                              struct mg_channel *channel, uint32_t flags);

/* Forgets it and its partners without counting anything. */
void mg_request_drop(struct mg_tracked *tracked);

/* Counts a receive under the source and tag in its status. */
void mg_request_count_wildcard(struct mg_comm_state *comm, const MPI_Status *status);

#endif
