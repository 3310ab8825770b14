/* The rarer steps in following requests. Application thread, under the tables' lock. */
#include "interpose/objects/requests.h"

#include "interpose/entry/hooks.h"
#include "interpose/objects/origins.h"
#include "interpose/objects/request_slots.h"
#include "interpose/objects/residents.h"

enum { RESTOCK = 64 };

struct mg_requests mg_requests = { .by_handle = MG_MAP_EMPTY(mg_requests.by_handle) };

static struct mg_request_record *free_slots[MG_RECORD_REQUESTS];
static uint32_t free_count, slots_used = MG_REQUEST_SLOTS;
static uint64_t hidden_count;

static void make_spare(struct mg_tracked *tracked)
{
    *tracked = (struct mg_tracked){ .next = mg_requests.spare };
    mg_requests.spare = tracked;
}

static void hide(struct mg_tracked *tracked)
{
    tracked->published->op.kind = MG_OP_NONE;
    free_slots[free_count++] = tracked->published;
    tracked->published = NULL;
}

/* Takes one entry off the `ready` list and separates it from its slot in the record, so that each
   can be used by itself. */
static void break_up_ready(void)
{
    struct mg_tracked *tracked = mg_requests.ready;

    if (!tracked)
        return;
    mg_requests.ready = tracked->next;
    hide(tracked);
    make_spare(tracked);
}

static bool restock(void)
{
    break_up_ready();
    struct mg_tracked *batch = mg_requests.spare ? NULL : mg_tables_alloc(RESTOCK * sizeof *batch);

    for (int i = 0; batch && i < RESTOCK; i++)
        make_spare(&batch[i]);
    return mg_requests.spare;
}

struct mg_tracked *mg_request_new(struct mg_comm_state *comm, struct mg_channel *channel,
                                  uint32_t flags)
{
    if (!mg_requests.spare && !restock()) {
        mg_comm_lose_count(comm);
        mg_record_add_gap(MG_GAP_CALLS);
        return NULL;
    }
    struct mg_tracked *tracked = mg_requests.spare;

    mg_requests.spare = tracked->next;
    mg_request_assign(tracked, comm, channel, flags);
    return tracked;
}

struct mg_request_record *mg_request_take_entry(void)
{
    if (free_count == 0)
        break_up_ready();
    if (free_count > 0)
        return free_slots[--free_count];
    if (slots_used == MG_RECORD_REQUESTS)
        return NULL;
    mg_record->mpi.requests_used = ++slots_used;
    return &mg_record->requests[slots_used - 1];
}

static void activate(struct mg_tracked *tracked, const struct mg_op *op, uint64_t posted,
                     uint64_t buffer)
{
    tracked->flags |= MG_TRACKED_ACTIVE;
    tracked->published = mg_request_take_entry();
    if (tracked->published) {
        mg_request_show(tracked->published, op, posted, buffer);
        return;
    }
    if (hidden_count++ == 0)
        mg_record_add_gap(MG_GAP_REQUESTS);
    if (!tracked->persistent)
        tracked->origin = mg_origin_add(MG_RESOURCE_REQUEST, op->site, op->call);
}

void mg_request_activate(struct mg_tracked *tracked, const struct mg_op *op)
{
    activate(tracked, op, mg_request_next_posted(tracked->comm), 0);
}

static void deactivate(struct mg_tracked *tracked)
{
    if (tracked->flags & MG_TRACKED_RESIDENT) {
        tracked->published->op.kind = MG_OP_NONE;
    } else if (tracked->published) {
        hide(tracked);
    } else if (tracked->flags & MG_TRACKED_ACTIVE) {
        mg_origin_remove(tracked->origin);
        tracked->origin = NULL;
        if (--hidden_count == 0)
            __atomic_fetch_and(&mg_record->mpi.gaps, ~(uint32_t)MG_GAP_REQUESTS, __ATOMIC_RELEASE);
    }
    tracked->flags &=
        ~(MG_TRACKED_ACTIVE | MG_TRACKED_SINGLE | MG_TRACKED_CANCELLING | MG_TRACKED_AWAITED);
}

static void unbind(struct mg_tracked *tracked)
{
    mg_map_remove(&mg_requests.by_handle, &tracked->node);
    if (tracked->strict)
        mg_hooks.take_back(tracked->strict);
}

void mg_request_drop(struct mg_tracked *tracked)
{
    for (struct mg_tracked *next; tracked; tracked = next) {
        next = tracked->partner;
        mg_resident_remove(tracked);
        deactivate(tracked);
        if (tracked->persistent) {
            mg_origin_remove(tracked->persistent->origin);
            mg_tables_free(tracked->persistent);
        }
        unbind(tracked);
        mg_comm_release(tracked->comm);
        make_spare(tracked);
    }
}

/* MPI may give one handle to many requests that completed at once. A receive is never among them,
   since it needs its own status, and nor is a persistent request. */
static bool may_share_handle(const struct mg_tracked *tracked)
{
    return !(tracked->flags & (MG_TRACKED_RECEIVES | MG_TRACKED_PERSISTENT)) && !tracked->partner;
}

/* Returns whether `tracked` is to have the handle that `old` has. */
static bool settle_reuse(struct mg_tracked *old, struct mg_tracked *tracked)
{
    mg_resident_remove(old);
    if (old->flags & MG_TRACKED_AWAITED) {
        /* The old request has completed, and the thread that waits for it is about to learn
           that. */
        unbind(old);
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

struct mg_tracked *mg_request_find(MPI_Request handle)
{
    struct mg_tracked *slot = mg_request_slot_take(handle);

    if (slot)
        mg_request_slot_move_out(slot, handle);
    return mg_map_find(&mg_requests.by_handle, MG_WORD(handle));
}

void mg_request_bind(struct mg_tracked *tracked, MPI_Request handle)
{
    struct mg_tracked *old = mg_request_find(handle);

    if (!old || settle_reuse(old, tracked))
        mg_map_add(&mg_requests.by_handle, &tracked->node, MG_WORD(handle));
}

static MG_NOINLINE void follow_slowly(MPI_Request handle, const struct mg_op *op,
                                      struct mg_comm_state *comm, struct mg_channel *channel,
                                      uint32_t flags, uint64_t posted, uint64_t buffer)
{
    struct mg_tracked *tracked = mg_request_new(comm, channel, flags);

    if (!tracked)
        return;
    activate(tracked, op, posted, buffer);
    if (tracked->published)
        tracked->flags |= MG_TRACKED_SINGLE;
    mg_request_bind(tracked, handle);
}

void mg_request_follow(MPI_Request handle, const struct mg_op *op, struct mg_comm_state *comm,
                       struct mg_channel *channel, uint32_t flags, uint64_t posted, uint64_t buffer)
{
    struct mg_tracked *tracked = mg_requests.ready;

    if (MG_UNLIKELY(!tracked || mg_request_slot_holds(handle) ||
                    !mg_map_add_alone(&mg_requests.by_handle, &tracked->node, MG_WORD(handle)))) {
        follow_slowly(handle, op, comm, channel, flags, posted, buffer);
        return;
    }
    mg_requests.ready = tracked->next;
    mg_request_assign(tracked, comm, channel, flags | MG_TRACKED_ACTIVE | MG_TRACKED_SINGLE);
    mg_request_show(tracked->published, op, posted, buffer);
}

void mg_request_post(MPI_Request handle, const struct mg_op *op, struct mg_comm_state *comm,
                     struct mg_channel *channel, uint32_t flags)
{
    if (!mg_abi_request_is_born_complete(handle))
        mg_request_follow(handle, op, comm, channel, flags, mg_request_next_posted(comm), 0);
    else if (flags & MG_TRACKED_WILDCARD)
        mg_comm_lose_count(comm);
    else if (flags & MG_TRACKED_RECEIVES)
        mg_channel_count_receive(channel);
}

struct mg_tracked *mg_request_post_persistent(MPI_Request handle, const struct mg_op *op,
                                              struct mg_comm_state *comm,
                                              struct mg_channel *channel, uint32_t flags)
{
    struct mg_persistent *persistent = mg_tables_alloc(sizeof *persistent);
    struct mg_tracked *tracked =
        persistent ? mg_request_new(comm, channel, flags | MG_TRACKED_PERSISTENT) : NULL;

    if (!tracked) {
        mg_tables_free(persistent);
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

static bool names_a_message(const struct mg_comm_state *comm, const MPI_Status *status)
{
    return status && status->MPI_SOURCE >= 0 && status->MPI_SOURCE < mg_comm_peers(comm) &&
           status->MPI_TAG >= 0;
}

void mg_request_count_wildcard(struct mg_comm_state *comm, const MPI_Status *status)
{
    if (names_a_message(comm, status)) {
        mg_channel_count_receive(
            mg_channel_lookup(comm, MG_CHANNEL_RECEIVED, status->MPI_SOURCE, status->MPI_TAG));
        return;
    }
    MG_TABLES_LOCKED;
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
    if (tracked->flags & MG_TRACKED_WILDCARD && names_a_message(tracked->comm, status))
        mg_channel_count_receive(mg_channel_find(tracked->comm, MG_CHANNEL_RECEIVED,
                                                 status->MPI_SOURCE, status->MPI_TAG));
    else if (tracked->flags & MG_TRACKED_WILDCARD)
        mg_comm_lose_count(tracked->comm);
    else if (tracked->flags & MG_TRACKED_RECEIVES)
        mg_channel_count_receive(tracked->channel);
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
