/* What uses up MPI's own resources: objects that are never freed, and messages that are never read.
   Monitor or offline. */
#include "postmortem/memory_parts.h"

#include "base/units.h"
#include "calls/calls.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* MPICH has room for 2048 communicators, the scarcest of all these. */
    MANY_OBJECTS = 500,
    MANY_MESSAGES = 1000,
    MOST_LINES = 3,
};

struct origins {
    MG_LIST(struct mg_origin) all;
};

static void add_live(struct mg_arena *arena, struct origins *origins, struct mg_origin more)
{
    MG_EACH (origin, origins->all)
        if (origin->site == more.site && origin->resource == more.resource) {
            origin->live += more.live;
            return;
        }
    *MG_PUSH(arena, origins->all) = more;
}

static int by_live_descending(const void *a, const void *b)
{
    uint64_t a_live = ((const struct mg_origin *)a)->live;
    uint64_t b_live = ((const struct mg_origin *)b)->live;
    return (a_live < b_live) - (a_live > b_live);
}

static void note_origin(const struct mg_memory_case *failure, const struct mg_origin *origin,
                        bool advises)
{
    static const char *const names[MG_RESOURCES][3] = {
        [MG_RESOURCE_COMM] = { "communicators", "freed", "MPI_Comm_free" },
        [MG_RESOURCE_REQUEST] = { "requests", "completed", "MPI_Wait or MPI_Request_free" },
        [MG_RESOURCE_DATATYPE] = { "datatypes", "freed", "MPI_Type_free" },
    };
    const char *const *name = names[origin->resource];
    struct mg_arena *arena = failure->arena;

    MG_MEMORY_NOTE(failure, "rank %" PRId32 " has %" PRIu64 " %s from %s at %s that it has not %s",
                   failure->rank->world_rank, origin->live, name[0], mg_call_name(origin->call),
                   mg_locations_phrase(arena, &failure->job->locations, origin->site), name[1]);
    if (advises)
        MG_MEMORY_NOTE(failure, "MPI may have run out of room for %s: each needs its %s", name[0],
                       name[2]);
    mg_memory_add_origin(failure, failure->rank->world_rank, origin->call, origin->site,
                         mg_arena_printf(arena, "holds %" PRIu64 " %s", origin->live, name[0]));
}

static void note_leaked_objects(const struct mg_memory_case *failure)
{
    struct origins origins = { 0 };
    uint64_t totals[MG_RESOURCES] = { 0 };

    MG_EACH (origin, failure->rank->origins)
        add_live(failure->arena, &origins, *origin);
    MG_EACH (request, failure->rank->requests)
        add_live(failure->arena, &origins,
                 (struct mg_origin){ request->op.site, 1, request->op.call,
                                     .resource = MG_RESOURCE_REQUEST });
    MG_EACH (origin, origins.all)
        totals[origin->resource] += origin->live;
    if (origins.all.count)
        qsort(origins.all.items, origins.all.count, sizeof *origins.all.items, by_live_descending);

    size_t noted = 0;
    MG_EACH (origin, origins.all) {
        uint64_t total = totals[origin->resource];
        if (total >= MANY_OBJECTS && origin->live >= total / 10 && noted++ < MOST_LINES)
            note_origin(failure, origin, noted == 1 && mg_memory_mpi_failed(failure->rank));
    }
}

/* The unread messages of one channel. */
struct flood {
    int32_t sender_world_rank, receiver_world_rank;
    uint64_t unread;
    const struct mg_channel *channel; /* the sender's */
};

struct floods {
    MG_LIST(struct flood) all;
};

static const struct mg_comm *counted_comm(const struct mg_rank *rank, uint64_t comm_id)
{
    const struct mg_comm *comm = mg_rank_comm(rank, comm_id);

    return comm && !(comm->flags & (MG_COMM_UNCOUNTED | MG_COMM_UNSURE_ID)) ? comm : NULL;
}

/* -1 if unknown. */
static int32_t peer_world_rank(const struct mg_rank *rank, const struct mg_comm *comm, int32_t peer)
{
    struct mg_runs runs = comm->kind == MG_COMM_INTER ? comm->remote_members : comm->members;
    int64_t index = peer;

    for (size_t i = runs.start; index >= 0 && i - runs.start < runs.count && i < rank->runs.count;
         i++) {
        const struct mg_run *run = &rank->runs.items[i];
        if (index < run->count)
            return (int32_t)(run->first + index * run->stride);
        index -= run->count;
    }
    return -1;
}

/* With MG_TAG_OTHERS, of all tags: the two sides need not agree on which tags share that channel.
 */
static uint64_t count_messages(const struct mg_rank *rank, enum mg_channel_kind kind,
                               uint64_t comm_id, int32_t peer, int32_t tag)
{
    uint64_t count = 0;
    MG_EACH (channel, rank->channels)
        if (channel->kind == kind && channel->comm_id == comm_id &&
            mg_rank_channel_peer(rank, channel) == peer &&
            (channel->tag == tag || channel->tag == MG_TAG_OTHERS || tag == MG_TAG_OTHERS))
            count += channel->count;
    return count;
}

static void consider_channel(const struct mg_memory_case *failure, const struct mg_rank *sender,
                             const struct mg_channel *channel, struct floods *floods)
{
    const struct mg_comm *comm = counted_comm(sender, channel->comm_id);
    int32_t peer = mg_rank_channel_peer(sender, channel);
    const struct mg_rank *receiver =
        comm ? mg_job_rank(failure->job, peer_world_rank(sender, comm, peer)) : NULL;
    if (!receiver || (sender != failure->rank && receiver != failure->rank) ||
        !counted_comm(receiver, comm->id) || (sender->gaps | receiver->gaps) & MG_GAP_CALLS)
        return;

    uint64_t sent = channel->tag == MG_TAG_OTHERS
                        ? count_messages(sender, MG_CHANNEL_SENT, comm->id, peer, channel->tag)
                        : channel->count;
    uint64_t read =
        count_messages(receiver, MG_CHANNEL_RECEIVED, comm->id, comm->comm_rank, channel->tag);
    if (sent > read && sent - read >= MANY_MESSAGES)
        *MG_PUSH(failure->arena, floods->all) =
            (struct flood){ sender->world_rank, receiver->world_rank, sent - read, channel };
}

static int by_unread_descending(const void *a, const void *b)
{
    const struct flood *first = a, *second = b;
    if (first->unread != second->unread)
        return first->unread < second->unread ? 1 : -1;
    return (first->sender_world_rank > second->sender_world_rank) -
           (first->sender_world_rank < second->sender_world_rank);
}

static void note_flood(const struct mg_memory_case *failure, const struct flood *flood)
{
    const struct mg_channel *channel = flood->channel;
    struct mg_arena *arena = failure->arena;
    const char *tag = channel->tag == MG_TAG_OTHERS
                          ? "various tags"
                          : mg_arena_printf(arena, "tag %" PRId32, channel->tag);

    MG_MEMORY_NOTE(failure,
                   "rank %" PRId32 " has not received %" PRIu64 " messages from rank %" PRId32
                   ", which MPI has to store: %s, the latest %s, sent by %s at %s",
                   flood->receiver_world_rank, flood->unread, flood->sender_world_rank, tag,
                   mg_units_bytes(arena, channel->last_bytes), mg_call_name(channel->last_call),
                   mg_locations_phrase(arena, &failure->job->locations, channel->last_site));
    mg_memory_add_origin(failure, flood->sender_world_rank, channel->last_call, channel->last_site,
                         "sent unread messages");
}

/* Either end may be the one that runs out, depending on where MPI keeps the messages. */
static void note_floods(const struct mg_memory_case *failure)
{
    struct floods floods = { 0 };

    MG_EACH (sender, failure->job->ranks)
        MG_EACH (channel, sender->channels)
            if (channel->kind == MG_CHANNEL_SENT && channel->count >= MANY_MESSAGES)
                consider_channel(failure, sender, channel, &floods);
    if (!floods.all.count)
        return;

    qsort(floods.all.items, floods.all.count, sizeof *floods.all.items, by_unread_descending);
    for (size_t i = 0; i < floods.all.count && i < MOST_LINES; i++)
        note_flood(failure, &floods.all.items[i]);
    if (floods.all.count > MOST_LINES)
        MG_MEMORY_NOTE(failure, "%zu more streams have over %d unread messages each",
                       floods.all.count - MOST_LINES, MANY_MESSAGES);
}

void mg_memory_note_mpi_resources(const struct mg_memory_case *failure)
{
    note_floods(failure);
    note_leaked_objects(failure);
}
