/* The rank's communicators, files, windows and persistent collectives, by handle. Application
   thread, under the tables' lock. */
#include "interpose/objects/comms.h"

#include "interpose/entry/hooks.h"
#include "interpose/objects/channels.h"
#include "interpose/objects/digest.h"
#include "interpose/objects/origins.h"
#include "interpose/objects/request_slots.h"

#include <string.h>

struct mg_map mg_comms = MG_MAP_EMPTY(mg_comms);

static struct mg_comm unknown_published;
struct mg_comm_state mg_comm_unknown = { .published = &unknown_published,
                                         .references = 1,
                                         .hidden = true };

static uint32_t slots_used;
static struct mg_comm_state *oldest_retired, **retired_end = &oldest_retired;

/* States are kept for reuse, with their slots, and never freed: one thread may free a communicator
   while another is still blocked on it. */
static struct mg_comm_state *spare, *spare_hidden;

struct mg_comm_state *mg_comm_lookup(uint64_t handle)
{
    struct mg_memo *memo = mg_memo_find(MG_MEMO_COMM, handle, 0, 0);

    if (memo && memo->found)
        return memo->found;
    MG_TABLES_LOCKED;
    return mg_memo_keep(memo, mg_comm_find(handle));
}

static struct mg_comm_state *pop(struct mg_comm_state **list)
{
    struct mg_comm_state *comm = *list;

    if (comm)
        *list = comm->next_retired;
    return comm;
}

static void push(struct mg_comm_state **list, struct mg_comm_state *comm)
{
    comm->next_retired = *list;
    *list = comm;
}

bool mg_comm_evict_oldest(void)
{
    struct mg_comm_state *comm = pop(&oldest_retired);

    if (!comm)
        return false;
    if (!oldest_retired)
        retired_end = &oldest_retired;
    mg_record_add_gap(MG_GAP_EVICTED);
    __atomic_store_n(&comm->published->id, 0, __ATOMIC_RELEASE);
    mg_channels_release(comm);
    mg_digest_release(comm);
    push(&spare, comm);
    return true;
}

static struct mg_comm_state *claim(void)
{
    if (!spare && slots_used == MG_RECORD_COMMS)
        mg_comm_evict_oldest();
    if (spare)
        return pop(&spare);

    bool hidden = slots_used == MG_RECORD_COMMS;
    if (hidden)
        mg_record_add_gap(MG_GAP_COMMS);
    if (hidden && spare_hidden)
        return pop(&spare_hidden);
    struct mg_comm_state *comm =
        mg_tables_alloc(sizeof *comm + (hidden ? sizeof *comm->published : 0));
    if (!comm)
        return NULL;
    comm->hidden = hidden;
    if (slots_used < MG_RECORD_DEFERRING_COMMS)
        comm->deferrals = mg_record->deferrals[slots_used];
    comm->published = hidden ? (struct mg_comm *)(comm + 1) : &mg_record->comms[slots_used++];
    mg_record->mpi.comms_used = slots_used;
    return comm;
}

struct mg_comm_state *mg_comm_add(const struct mg_comm *description)
{
    struct mg_comm_state *comm = claim();
    struct mg_comm anonymous = *description;

    if (!comm) {
        mg_record_add_gap(MG_GAP_CALLS);
        return &mg_comm_unknown;
    }
    *comm = (struct mg_comm_state){ .id = description->id,
                                    .published = comm->published,
                                    .deferrals = comm->deferrals,
                                    .hidden = comm->hidden,
                                    .comm_rank = description->comm_rank,
                                    .size = description->size,
                                    .remote_size = description->remote_size,
                                    .references = 1 };

    /* The id goes in last, since it tells a reader that the slot is in use. */
    anonymous.id = 0;
    *comm->published = anonymous;
    __atomic_store_n(&comm->published->id, comm->id, __ATOMIC_RELEASE);
    return comm;
}

struct mg_comm mg_comm_inherit(const struct mg_comm_state *parent, enum mg_comm_kind kind,
                               const struct mg_frame *maker)
{
    return (struct mg_comm){
        .id = mg_hash_extend(parent->id, parent->seq),
        .parent_id = parent->id,
        .parent_seq = parent->seq,
        .site = maker->path,
        .comm_rank = parent->comm_rank,
        .size = parent->size,
        .remote_size = parent->remote_size,
        .members = parent->published->members,
        .remote_members = parent->published->remote_members,
        .neighbours = parent->published->neighbours,
        .call = maker->call,
        .kind = (uint8_t)kind,
        .flags = parent->published->flags & (MG_COMM_FOREIGN | MG_COMM_UNSURE_ID),
    };
}

void mg_comm_bind(struct mg_comm_state *comm, uint64_t handle)
{
    /* If the handle is still bound, its earlier object was freed where no wrapper saw it. */
    mg_comm_unbind(mg_comm_find(handle));
    if (!comm->id)
        return;
    mg_map_add(&mg_comms, &comm->node, handle);
    mg_cache_outdate();
    if (comm->published->site)
        comm->origin =
            mg_origin_add(MG_RESOURCE_COMM, comm->published->site, comm->published->call);
}

void mg_comm_unbind(struct mg_comm_state *comm)
{
    if (!comm->id || mg_comm_find(comm->node.key) != comm)
        return;
    mg_cache_outdate();
    mg_request_slots_clear(comm);
    mg_map_remove(&mg_comms, &comm->node);
    if (comm->strict)
        mg_hooks.take_back(comm->strict);
    mg_origin_remove(comm->origin);
    comm->published->flags |= MG_COMM_FREED;
    mg_comm_release(comm);
}

void mg_comm_retire(struct mg_comm_state *comm)
{
    if (!comm->id) {
        comm->references = 1;
        return;
    }
    comm->published->flags |= MG_COMM_FREED;
    mg_tables_free(comm->neighbours.sources);
    comm->neighbours = (struct mg_neighbours){ 0 };
    if (comm->hidden) {
        push(&spare_hidden, comm);
        return;
    }
    comm->next_retired = NULL;
    *retired_end = comm;
    retired_end = &comm->next_retired;
}

void mg_comm_set_name(struct mg_comm *comm, const char *name)
{
    size_t length = strlen(name), room = sizeof comm->name - 1;

    memset(comm->name, 0, sizeof comm->name);
    if (length <= room) {
        memcpy(comm->name, name, length);
    } else {
        memcpy(comm->name, name + length - room, room);
        memset(comm->name, '.', 3);
    }
}

void mg_comm_lose_count(struct mg_comm_state *comm)
{
    if (comm->id) {
        comm->published->flags |= MG_COMM_UNCOUNTED;
        mg_record_add_gap(MG_GAP_CHANNELS);
    }
}
