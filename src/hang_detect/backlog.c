/* Finds the messages that have been sent and not received. Monitor or offline.

   A tag that has a channel of its own at both ends is counted exactly. Where either end has had to
   lump tags together, all such tags between the two ranks are pooled. */
#include "hang_detect/backlog.h"

#include "base/hash.h"
#include "hang_detect/comms.h"

#include <stdlib.h>

enum { MOST_CHANNELS_TO_SCAN = 24 };

struct pool {
    struct mg_backlog backlog;
    uint64_t sent, received;
};

struct collector {
    struct mg_scene *scene;
    struct mg_backlogs *backlogs;
    struct mg_arena arena;
    MG_LIST(struct mg_backlog) found;
    MG_LIST(struct pool) pools;
    struct mg_idmap pool_index;
};

static struct mg_channel_key key_of(const struct mg_channel *channel)
{
    return (struct mg_channel_key){ channel->comm_id, channel->peer, channel->tag, channel->kind };
}

static int compare_keys(struct mg_channel_key a, struct mg_channel_key b)
{
    if (a.comm_id != b.comm_id)
        return a.comm_id < b.comm_id ? -1 : 1;
    if (a.kind != b.kind)
        return a.kind < b.kind ? -1 : 1;
    if (a.peer != b.peer)
        return a.peer < b.peer ? -1 : 1;
    return (a.tag > b.tag) - (a.tag < b.tag);
}

static uint64_t hash_key(uint32_t rank_index, struct mg_channel_key key)
{
    uint64_t hash = mg_hash_extend(mg_hash_word(key.comm_id), (uint64_t)rank_index << 8 | key.kind);
    return mg_hash_extend(hash, (uint64_t)(uint32_t)key.peer << 32 | (uint32_t)key.tag);
}

static void index_channels(struct mg_scene *scene, struct mg_backlogs *backlogs)
{
    MG_EACH (rank, scene->job->ranks) {
        if (rank->channels.count <= MOST_CHANNELS_TO_SCAN)
            continue;
        for (size_t i = 0; i < rank->channels.count; i++) {
            uint64_t hash = hash_key(mg_scene_index(scene, rank), key_of(&rank->channels.items[i]));
            *mg_idmap_at(&scene->arena, &backlogs->channels, hash) = (uint32_t)i + 1;
        }
    }
}

const struct mg_channel *mg_backlog_channel(const struct mg_scene *scene,
                                            const struct mg_backlogs *backlogs,
                                            const struct mg_rank *rank, struct mg_channel_key key)
{
    if (rank->channels.count > MOST_CHANNELS_TO_SCAN) {
        uint32_t number =
            mg_idmap_get(&backlogs->channels, hash_key(mg_scene_index(scene, rank), key));
        return number && number <= rank->channels.count ? &rank->channels.items[number - 1] : NULL;
    }
    MG_EACH (channel, rank->channels)
        if (channel->peer == key.peer && compare_keys(key_of(channel), key) == 0)
            return channel;
    return NULL;
}

bool mg_backlog_is_counted(struct mg_scene *scene, const struct mg_rank *rank, uint64_t comm_id)
{
    const struct mg_job_comm *comm = rank ? mg_comms_find(scene, rank, comm_id) : NULL;
    uint64_t entered;

    if (comm && comm->all_counted)
        return true;
    if (!comm || !mg_comms_entered(comm, rank, &entered))
        return false;
    const struct mg_comm *own = mg_comms_own(rank, comm_id);
    return !own || !(own->flags & MG_COMM_UNCOUNTED);
}

static bool is_sent(const struct mg_channel *channel)
{
    return channel->kind == MG_CHANNEL_SENT || channel->kind == MG_CHANNEL_PARTITIONED_SENT;
}

/* The rank at the other end of a channel, or null; and the key that the channel has there. */
static const struct mg_rank *far_end(struct mg_scene *scene, const struct mg_rank *rank,
                                     const struct mg_channel *channel, struct mg_channel_key *key)
{
    const struct mg_comm *own = mg_comms_own(rank, channel->comm_id);

    if (!own)
        return NULL;
    *key = (struct mg_channel_key){ channel->comm_id, own->comm_rank, channel->tag,
                                    is_sent(channel) ? channel->kind + 1U : channel->kind - 1U };
    return mg_scene_rank(scene,
                         mg_comms_peer_world_rank(scene, rank, channel->comm_id, channel->peer));
}

static void add_backlog(struct collector *collector, struct mg_backlog backlog, uint64_t sent,
                        uint64_t received)
{
    if (sent <= received)
        return;
    backlog.comm_id = backlog.channel->comm_id;
    backlog.tag = backlog.channel->tag;
    backlog.kind = backlog.channel->kind;
    backlog.count = sent - received < UINT32_MAX ? (uint32_t)(sent - received) : UINT32_MAX;
    *MG_PUSH(&collector->scene->arena, collector->found) = backlog;
}

/* `lump` is the key of the receiver's channel for its further tags, which it need not have. */
static void add_to_pool(struct collector *collector, struct mg_backlog backlog,
                        struct mg_channel_key lump)
{
    uint32_t *number =
        mg_idmap_at(&collector->arena, &collector->pool_index, hash_key(backlog.receiver, lump));
    uint64_t sent = backlog.channel->count;

    if (!*number) {
        struct mg_channel *pooled =
            mg_arena_copy(&collector->scene->arena, backlog.channel, sizeof *pooled);
        pooled->tag = MG_TAG_OTHERS;
        backlog.channel = pooled;
        MG_PUSH(&collector->arena, collector->pools)->backlog = backlog;
        *number = (uint32_t)collector->pools.count;
    }
    collector->pools.items[*number - 1].sent += sent;
}

static void note_sent(struct collector *collector, const struct mg_rank *sender,
                      const struct mg_channel *channel)
{
    struct mg_scene *scene = collector->scene;
    struct mg_channel_key key;
    const struct mg_rank *receiver = far_end(scene, sender, channel, &key);

    if (!mg_backlog_is_counted(scene, receiver, channel->comm_id))
        return;
    struct mg_backlog backlog = { .channel = channel,
                                  .sender = mg_scene_index(scene, sender),
                                  .receiver = mg_scene_index(scene, receiver),
                                  .source = key.peer };
    const struct mg_channel *twin = mg_backlog_channel(scene, collector->backlogs, receiver, key);
    key.tag = MG_TAG_OTHERS;
    if (channel->tag == MG_TAG_OTHERS ||
        (!twin && mg_backlog_channel(scene, collector->backlogs, receiver, key)))
        add_to_pool(collector, backlog, key);
    else
        add_backlog(collector, backlog, channel->count, twin ? twin->count : 0);
}

static void note_received(struct collector *collector, const struct mg_rank *receiver,
                          const struct mg_channel *channel)
{
    struct mg_scene *scene = collector->scene;
    struct mg_channel_key lump = key_of(channel), key;

    lump.tag = MG_TAG_OTHERS;
    uint32_t number =
        mg_idmap_get(&collector->pool_index, hash_key(mg_scene_index(scene, receiver), lump));
    const struct mg_rank *sender = number ? far_end(scene, receiver, channel, &key) : NULL;
    if (sender && (channel->tag == MG_TAG_OTHERS ||
                   !mg_backlog_channel(scene, collector->backlogs, sender, key)))
        collector->pools.items[number - 1].received += channel->count;
}

static void settle_pools(struct collector *collector)
{
    if (!collector->pools.count)
        return;
    MG_EACH (rank, collector->scene->job->ranks)
        MG_EACH (channel, rank->channels)
            if (!is_sent(channel))
                note_received(collector, rank, channel);
    MG_EACH (pool, collector->pools)
        add_backlog(collector, pool->backlog, pool->sent, pool->received);
}

static struct mg_channel_key backlog_key(const struct mg_backlog *backlog)
{
    return (struct mg_channel_key){ backlog->comm_id, backlog->source, backlog->tag,
                                    backlog->kind };
}

static int by_key(const void *a, const void *b)
{
    return compare_keys(backlog_key(a), backlog_key(b));
}

/* In place, since these can be the largest table of the analysis. */
static void sort_by_receiver(struct collector *collector)
{
    size_t ranks = collector->scene->job->ranks.count;
    uint32_t *first = collector->backlogs->first =
        MG_NEW(&collector->scene->arena, uint32_t, ranks + 1);
    uint32_t *filled = MG_NEW(&collector->arena, uint32_t, ranks);
    struct mg_backlog *items = collector->backlogs->items = collector->found.items;

    MG_EACH (backlog, collector->found)
        first[backlog->receiver + 1]++;
    for (size_t i = 0; i < ranks; i++)
        first[i + 1] += first[i];
    for (size_t i = 0; i < ranks; i++) {
        while (first[i] + filled[i] < first[i + 1]) {
            struct mg_backlog *here = &items[first[i] + filled[i]], moved = *here;
            struct mg_backlog *home = &items[first[moved.receiver] + filled[moved.receiver]++];
            *here = *home;
            *home = moved;
        }
        if (filled[i] > 1)
            qsort(items + first[i], filled[i], sizeof *items, by_key);
    }
}

void mg_backlog_collect(struct mg_scene *scene, struct mg_backlogs *backlogs)
{
    struct collector collector = { .scene = scene, .backlogs = backlogs };

    /* Growing would copy, and room that is never written costs nothing. */
    MG_EACH (rank, scene->job->ranks)
        collector.found.capacity += rank->channels.count;
    collector.found.items = MG_NEW(&scene->arena, struct mg_backlog, collector.found.capacity);
    index_channels(scene, backlogs);
    MG_EACH (rank, scene->job->ranks)
        MG_EACH (channel, rank->channels)
            if (is_sent(channel))
                note_sent(&collector, rank, channel);
    settle_pools(&collector);
    sort_by_receiver(&collector);
    mg_arena_free(&collector.arena);
}

struct mg_backlog *mg_backlog_find(const struct mg_backlogs *backlogs, uint32_t receiver,
                                   struct mg_channel_key key)
{
    size_t low = backlogs->first[receiver], high = backlogs->first[receiver + 1];

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = compare_keys(backlog_key(&backlogs->items[middle]), key);
        if (order == 0)
            return &backlogs->items[middle];
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}
