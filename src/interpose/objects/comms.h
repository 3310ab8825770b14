/* The rank's communicators, files, windows and persistent collectives, by handle. Application
   thread, under the tables' lock unless a function says otherwise.

   A freed one stays in the record until its room is needed, so that a disagreement on it, or a
   message left in it, can still be seen. */
#pragma once

#include "interpose/objects/map.h"
#include "interpose/objects/members.h"
#include "interpose/objects/memo.h"

struct mg_comm_state {
    struct mg_node node;
    uint64_t id, seq;
    uint64_t posted;               /* see mg_request_next_posted */
    struct mg_comm *published;     /* in the record, or on the heap if `hidden` */
    struct mg_deferral *deferrals; /* in the record; null if its slot has none */
    uint64_t deferrals_given;
    int32_t comm_rank, size;
    int32_t remote_size; /* 0 unless it has a remote group */
    uint32_t references; /* its handle, and each pending request */
    uint32_t tagged_channels;
    uint16_t channels, site_totals; /* lists of slots */
    bool hidden, knows_neighbours;
    struct mg_neighbours neighbours; /* once a v or w form has needed them */
    struct mg_origin *origin;
    struct mg_comm_state *next_retired;
    uint64_t children; /* how many communicator constructors have been called on it */
    void *strict;      /* see mg_hooks.take_back */

    struct mg_site_total unshown_total; /* stands in for those that the record has no room for */

    struct mg_tracked *access, *exposure; /* a window's open active-target epochs */
    uint16_t split_call;                  /* a file's split collective in progress */
};

#pragma GCC visibility push(hidden)
extern struct mg_map mg_comms;

/* Stands for any handle that is invalid, or was made by a call that we do not wrap. Its id is 0. */
extern struct mg_comm_state mg_comm_unknown;
#pragma GCC visibility pop

/* Never null. */
MG_INLINE struct mg_comm_state *mg_comm_find(uint64_t handle)
{
    struct mg_comm_state *comm = mg_map_find(&mg_comms, handle);

    return MG_LIKELY(comm) ? comm : &mg_comm_unknown;
}

/* The same, taking the lock unless the thread has a memo. */
struct mg_comm_state *mg_comm_lookup(uint64_t handle);

/* How many ranks a message can go to. */
static inline int32_t mg_comm_peers(const struct mg_comm_state *comm)
{
    return comm->remote_size ? comm->remote_size : comm->size;
}

/* Enters one in the record, with one reference. Without memory it yields mg_comm_unknown. */
struct mg_comm_state *mg_comm_add(const struct mg_comm *description);

/* Describes what the latest collective on `parent` makes, with the same members as `parent`. */
struct mg_comm mg_comm_inherit(const struct mg_comm_state *parent, enum mg_comm_kind kind,
                               const struct mg_frame *maker);

/* Binding a handle takes over the first reference, and unbinding it releases that reference. */
void mg_comm_bind(struct mg_comm_state *comm, uint64_t handle);
void mg_comm_unbind(struct mg_comm_state *comm);

/* For mg_comm_release. The entry stays in the record until its room is needed. */
void mg_comm_retire(struct mg_comm_state *comm);

MG_INLINE void mg_comm_release(struct mg_comm_state *comm)
{
    if (MG_UNLIKELY(--comm->references == 0))
        mg_comm_retire(comm);
}

/* Forgets the communicator that was freed longest ago. Returns false if there is none. */
bool mg_comm_evict_oldest(void);

/* Keeps the end of a long name, which tells more of a path than its start. */
void mg_comm_set_name(struct mg_comm *comm, const char *name);

/* Notes that some of its messages could not be counted, so that its counts prove nothing. */
void mg_comm_lose_count(struct mg_comm_state *comm);
