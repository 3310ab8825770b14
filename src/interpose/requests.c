/* The rarer steps in following requests. Application thread, under the tables' lock. */
#include "interpose/requests.h"

#include "interpose/origins.h"

#include <stdlib.h>

enum { RESTOCK = 64 };

struct mg_requests mg_requests = { .by_handle = MG_MAP_EMPTY(mg_requests.by_handle) };

static uint32_t slots_used;
static uint64_t hidden_count;

bool mg_request_restock(struct mg_comm_state *comm)
{
    struct mg_tracked *batch = mg_tables_alloc(RESTOCK * sizeof *batch);

    if (!batch) {
        mg_comm_lose_count(comm);
        mg_record_add_gap(MG_GAP_CALLS);
        return false;
    }
    for (int i = 0; i + 1 < RESTOCK; i++)
        batch[i].partner = &batch[i + 1];
    mg_requests.spare = batch;
    return true;
}

bool mg_request_find_slot(struct mg_tracked *tracked, const struct mg_op *op)
{
    if (slots_used < MG_RECORD_REQUESTS) {
        mg_requests.free_slots[mg_requests.free_count++] = &mg_record->requests[slots_used++];
        mg_record->mpi.requests_used = slots_used;
        return true;
    }
    if (hidden_count++ == 0)
        mg_record_add_gap(MG_GAP_REQUESTS);
    if (!tracked->persistent)
        tracked->origin = mg_origin_add(MG_RESOURCE_REQUEST, op->site, op->call);
    return false;
}

static void deactivate(struct mg_tracked *tracked)
{
    if (tracked->shown) {
        mg_request_hide(tracked);
    } else if (tracked->flags & MG_TRACKED_ACTIVE) {
        mg_origin_remove(tracked->origin);
        tracked->origin = NULL;
        if (--hidden_count == 0)
            __atomic_fetch_and(&mg_record->mpi.gaps, ~(uint32_t)MG_GAP_REQUESTS, __ATOMIC_RELEASE);
    }
    tracked->flags &= ~(MG_TRACKED_ACTIVE | MG_TRACKED_CANCELLING | MG_TRACKED_AWAITED);
}

void mg_request_drop(struct mg_tracked *tracked)
{
    for (struct mg_tracked *next; tracked; tracked = next) {
        next = tracked->partner;
        deactivate(tracked);
        if (tracked->persistent) {
            mg_origin_remove(tracked->persistent->origin);
            free(tracked->persistent);
            tracked->persistent = NULL;
        }
        mg_request_recycle(tracked);
    }
}

/* A receive needs a status of its own, and a persistent request an identity. */
static bool may_share_handle(const struct mg_tracked *tracked)
{
    return !(tracked->flags & (MG_TRACKED_RECEIVES | MG_TRACKED_PERSISTENT)) && !tracked->partner;
}

/* Returns whether `tracked` is to have the handle that `old` has. */
bool mg_request_settle_reuse(struct mg_tracked *old, struct mg_tracked *tracked)
{
    if (old->flags & MG_TRACKED_AWAITED) {
        /* It has completed, and its waiter is about to learn so. */
        mg_map_remove(&mg_requests.by_handle, &old->node);
        return true;
    }
    if (may_share_handle(old) && may_share_handle(tracked)) {
        /* Two requests at once can have one handle only if both are complete. */
        deactivate(old);
        mg_comm_release(old->comm);
        old->comm = &mg_comm_unknown;
        old->comm->references++;
        old->flags = MG_TRACKED_SHARED;
        mg_request_drop(tracked);
        return false;
    }
    if (old->flags & MG_TRACKED_ACTIVE)
        mg_comm_lose_count(old->comm); /* it completed in a call that we did not see */
    mg_request_drop(old);
    return true;
}

struct mg_tracked *mg_request_post_persistent(MPI_Request handle, const struct mg_op *op,
                                              struct mg_comm_state *comm,
                                              struct mg_channel *channel, uint32_t flags)
{
    struct mg_persistent *persistent = mg_tables_alloc(sizeof *persistent);
    struct mg_tracked *tracked =
        persistent ? mg_request_new(comm, channel, flags | MG_TRACKED_PERSISTENT) : NULL;

    if (!tracked) {
        free(persistent);
        mg_comm_lose_count(comm);
        mg_record_add_gap(MG_GAP_CALLS);
        return NULL;
    }
    persistent->op = *op;
    persistent->origin = mg_origin_add(MG_RESOURCE_REQUEST, op->site, op->call);
    tracked->persistent = persistent;
    mg_request_bind(tracked, handle);
    return tracked;
}

void mg_request_count_wildcard(struct mg_comm_state *comm, const MPI_Status *status)
{
    if (status && status->MPI_SOURCE >= 0 && status->MPI_SOURCE < mg_comm_peers(comm) &&
        status->MPI_TAG >= 0)
        mg_channel_find(comm, MG_CHANNEL_RECEIVED, status->MPI_SOURCE, status->MPI_TAG)->count++;
    else
        mg_comm_lose_count(comm);
}

static bool was_cancelled(const MPI_Status *status, bool locked)
{
    int cancelled = 0;

    mg_tables_unlock(locked);
    MG_REAL(Test_cancelled)((void *)status, &cancelled);
    if (locked)
        pthread_mutex_lock(&mg_tables_mutex);
    return cancelled;
}

static void count(struct mg_tracked *tracked, const MPI_Status *status, bool locked)
{
    if (tracked->flags & MG_TRACKED_CANCELLING) {
        bool receives = tracked->flags & MG_TRACKED_RECEIVES;

        /* A cancelled send leaves a hole in its channel's numbers. */
        if (!status || (!receives && was_cancelled(status, locked)))
            mg_comm_lose_count(tracked->comm);
        if (!status || !receives || was_cancelled(status, locked))
            return;
    }
    if (tracked->flags & MG_TRACKED_WILDCARD)
        mg_request_count_wildcard(tracked->comm, status);
    else if (tracked->flags & MG_TRACKED_RECEIVES)
        tracked->channel->count++;
}

void mg_request_finish_slowly(struct mg_tracked *tracked, const MPI_Status *status, bool locked)
{
    /* The same handle may stand twice in an erroneous array. */
    if (!(tracked->flags & MG_TRACKED_ACTIVE))
        return;

    /* MPICH leaves the status of MPI_Isendrecv unset. */
    for (struct mg_tracked *part = tracked; part; part = part->partner)
        count(part, tracked->partner ? NULL : status, locked);
    if (tracked->persistent)
        deactivate(tracked);
    else
        mg_request_drop(tracked);
}
