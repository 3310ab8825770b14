/* Follows requests from their posting to their completion. Application thread, under the tables'
   lock unless a function says otherwise.

   Every request is followed, in private memory, so that message counts stay exact. The record shows
   as many as it has room for. Most requests never come to this table: see request_slots.h. */
#pragma once

#include "interpose/entry/entry.h"
#include "interpose/objects/channels.h"

enum mg_tracked_flag {
    MG_TRACKED_ACTIVE = 1 << 0,
    MG_TRACKED_RECEIVES = 1 << 1,
    MG_TRACKED_WILDCARD = 1 << 2,
    MG_TRACKED_CANCELLING = 1 << 3,
    MG_TRACKED_PERSISTENT = 1 << 4,
    MG_TRACKED_AWAITED = 1 << 5, /* by a call in progress, within which MPI may reuse the handle */
    MG_TRACKED_SHARED = 1 << 6, /* no request, but a handle that MPI gives to many completed ones */
    MG_TRACKED_SINGLE = 1 << 7, /* active, in the record, not persistent, with no partner */
    MG_TRACKED_COMPARED = 1 << 8, /* a receive whose status strict mode reads */
    MG_TRACKED_RESIDENT = 1 << 9, /* see residents.h */
    MG_TRACKED_NEEDS_STATUS = MG_TRACKED_WILDCARD | MG_TRACKED_CANCELLING | MG_TRACKED_COMPARED,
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
    struct mg_request_record *published; /* null without room; or inactive, and no resident */
    struct mg_comm_state *comm;          /* holds a reference */
    struct mg_channel *channel;          /* null for a wildcard, and for what is no message */
    struct mg_tracked *next;             /* among the unused, or in a cache entry's `awaited` */
    struct mg_tracked *partner;          /* completes together with this one */
    struct mg_persistent *persistent;
    struct mg_origin *origin; /* where it is counted while the record has no room for it */
    void *strict; /* see mg_hooks.take_back; never set together with MG_TRACKED_SINGLE */
};

struct mg_requests {
    struct mg_map by_handle;
    struct mg_tracked *spare; /* unused, and never freed */

    /* Unused entries that keep their slots in the record. In strict mode, this saves about an
       eighth of the cost of recording a send and a receive. */
    struct mg_tracked *ready;
};

extern __attribute__((visibility("hidden"))) struct mg_requests mg_requests;

/* The rarer half of mg_request_finish. */
void mg_request_finish_slowly(struct mg_tracked *tracked, const MPI_Status *status, bool locked);

/* Null without memory, and then the communicator is flagged. */
struct mg_tracked *mg_request_new(struct mg_comm_state *comm, struct mg_channel *channel,
                                  uint32_t flags);

/* An unused entry of the record, or null if that is full. */
struct mg_request_record *mg_request_take_entry(void);

/* Marks the request as pending, and shows it in the record if there is room. */
void mg_request_activate(struct mg_tracked *tracked, const struct mg_op *op);

void mg_request_bind(struct mg_tracked *tracked, MPI_Request handle);

MG_INLINE void mg_request_assign(struct mg_tracked *tracked, struct mg_comm_state *comm,
                                 struct mg_channel *channel, uint32_t flags)
{
    tracked->flags = flags;
    tracked->comm = comm;
    tracked->channel = channel;
    comm->references++;
}

/* The next number in the order of posting. It needs no lock. Each communicator counts by itself, so
   threads on different ones share no counter. */
MG_INLINE uint64_t mg_request_next_posted(struct mg_comm_state *comm)
{
    return mg_tables_count(&comm->posted, mg_tables_need_lock());
}

MG_INLINE void mg_request_show(struct mg_request_record *published, const struct mg_op *op,
                               uint64_t posted, uint64_t buffer)
{
    published->posted = posted;
    published->buffer = buffer;
    published->op = *op;
}

/* Null if it is not followed. A request in a slot is moved to this table. */
struct mg_tracked *mg_request_find(MPI_Request handle);

/* Follows one operation that is pending under a handle. */
void mg_request_follow(MPI_Request handle, const struct mg_op *op, struct mg_comm_state *comm,
                       struct mg_channel *channel, uint32_t flags, uint64_t posted,
                       uint64_t buffer);

/* Follows what a non-blocking call has started, unless it is over already. */
void mg_request_post(MPI_Request handle, const struct mg_op *op, struct mg_comm_state *comm,
                     struct mg_channel *channel, uint32_t flags);

/* Whether its completion needs no more than a count. */
MG_INLINE bool mg_request_is_plain(const struct mg_tracked *tracked)
{
    return (tracked->flags & (MG_TRACKED_SINGLE | MG_TRACKED_NEEDS_STATUS)) == MG_TRACKED_SINGLE;
}

/* Counts a completed request and its partners. `status` may be null unless the request has a flag
   of MG_TRACKED_NEEDS_STATUS. `locked` is what mg_tables_lock returned. */
MG_INLINE void mg_request_finish(struct mg_tracked *tracked, const MPI_Status *status, bool locked)
{
    if (MG_UNLIKELY(!mg_request_is_plain(tracked))) {
        mg_request_finish_slowly(tracked, status, locked);
        return;
    }
    if (tracked->flags & MG_TRACKED_RECEIVES)
        mg_channel_count_receive(tracked->channel);
    tracked->published->op.kind = MG_OP_NONE;
    tracked->flags = 0;
    tracked->next = mg_requests.ready;
    mg_requests.ready = tracked;
    mg_map_remove(&mg_requests.by_handle, &tracked->node);
    mg_comm_release(tracked->comm);
}

/* Marks a request and its partners as awaited by the call that `token` names. Returns false if the
   record does not show them all. */
MG_INLINE bool mg_request_await(struct mg_tracked *tracked, uint64_t token)
{
    bool all_published = true;

    do {
        if (MG_LIKELY(tracked->published))
            tracked->published->awaited = token;
        else
            all_published = false;
        tracked = tracked->partner;
    } while (MG_UNLIKELY(tracked));
    return all_published;
}

/* Follows an inactive persistent request. Null without memory. */
struct mg_tracked *mg_request_post_persistent(MPI_Request handle, const struct mg_op *op,
                                              struct mg_comm_state *comm,
                                              struct mg_channel *channel, uint32_t flags);

/* Forgets it and its partners without counting anything. */
void mg_request_drop(struct mg_tracked *tracked);

/* Counts a receive under the source and tag in its status. Do not hold the lock. */
void mg_request_count_wildcard(struct mg_comm_state *comm, const MPI_Status *status);
