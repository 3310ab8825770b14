/* Finds the messages that have been sent and not received. Monitor or offline.

   A tag that has a channel of its own at both ends is counted exactly. If either end ran out of
   channels and counted several tags together, all such tags between the two ranks form one pool.

   The backlogs can be the largest table of the analysis. So they are counted first, and then each
   is written straight to its place among its receiver's. */
#include "hang_detect/matching/backlog.h"

#include "base/bisect.h"
#include "base/hash.h"
#include "hang_detect/matching/comms.h"

#include <stdlib.h>

enum { MOST_CHANNELS_TO_SCAN = 24 };

struct pool {
    struct mg_backlog backlog;
    uint64_t sent, received;
};

struct collector {
    struct mg_analysis *analysis;
    struct mg_backlogs *backlogs;
    struct mg_arena arena;
    uint32_t *unreceived; /* for each channel of each rank, unless it is pooled */
    MG_LIST(struct pool) pools;
    struct mg_idmap pool_index;
};

static struct mg_channel_key key_of(const struct mg_rank *rank, const struct mg_channel *channel)
{
    return (struct mg_channel_key){ channel->comm_id, mg_rank_channel_peer(rank, channel),
                                    channel->tag, channel->kind };
}

static int compare_keys(struct mg_channel_key a, struct mg_channel_key b)
{
    if (a.peer != b.peer)
        return a.peer < b.peer ? -1 : 1;
    if (a.comm_id != b.comm_id)
        return a.comm_id < b.comm_id ? -1 : 1;
    if (a.kind != b.kind)
        return a.kind < b.kind ? -1 : 1;
    return (a.tag > b.tag) - (a.tag < b.tag);
}

static uint64_t hash_key(uint32_t rank_index, struct mg_channel_key key)
{
    uint64_t hash = mg_hash_extend(mg_hash_word(key.comm_id), (uint64_t)rank_index << 8 | key.kind);
    return mg_hash_extend(hash, (uint64_t)(uint32_t)key.peer << 32 | (uint32_t)key.tag);
}

static void index_channels(struct mg_analysis *analysis, struct mg_backlogs *backlogs)
{
    MG_EACH (rank, analysis->job->ranks) {
        if (rank->channels.count <= MOST_CHANNELS_TO_SCAN)
            continue;
        for (size_t i = 0; i < rank->channels.count; i++) {
            uint64_t hash =
                hash_key(mg_analysis_index(analysis, rank), key_of(rank, &rank->channels.items[i]));
            *mg_idmap_at(&analysis->arena, &backlogs->channels, hash) = (uint32_t)i + 1;
        }
    }
}

/* Null if the rank has none with this key. */
static const struct mg_channel *find_channel(const struct mg_analysis *analysis,
                                             const struct mg_backlogs *backlogs,
                                             const struct mg_rank *rank, struct mg_channel_key key)
{
    if (rank->channels.count > MOST_CHANNELS_TO_SCAN) {
        uint32_t number =
            mg_idmap_get(&backlogs->channels, hash_key(mg_analysis_index(analysis, rank), key));
        return number && number <= rank->channels.count ? &rank->channels.items[number - 1] : NULL;
    }
    MG_EACH (channel, rank->channels)
        if (channel->tag == key.tag && compare_keys(key_of(rank, channel), key) == 0)
            return channel;
    return NULL;
}

bool mg_backlog_is_counted(struct mg_analysis *analysis, const struct mg_rank *rank,
                           uint64_t comm_id)
{
    const struct mg_job_comm *comm = rank ? mg_comms_find(analysis, rank, comm_id) : NULL;
    uint64_t entered;

    if (comm && comm->all_counted)
        return true;
    if (!comm || !mg_comms_entered(comm, rank, &entered))
        return false;
    const struct mg_comm *own = mg_rank_comm(rank, comm_id);
    return !own || !(own->flags & MG_COMM_UNCOUNTED);
}

static bool is_sent(const struct mg_channel *channel)
{
    return channel->kind == MG_CHANNEL_SENT || channel->kind == MG_CHANNEL_PARTITIONED_SENT;
}

/* The rank at the other end of a channel, or null; and the key that the channel has there. */
static const struct mg_rank *far_end(struct mg_analysis *analysis, const struct mg_rank *rank,
                                     const struct mg_channel *channel, struct mg_channel_key *key)
{
    const struct mg_comm *own = mg_rank_comm(rank, channel->comm_id);

    if (!own)
        return NULL;
    *key = (struct mg_channel_key){ channel->comm_id, own->comm_rank, channel->tag,
                                    is_sent(channel) ? channel->kind + 1U : channel->kind - 1U };
    return mg_analysis_rank(analysis,
                            mg_comms_peer_world_rank(analysis, rank, channel->comm_id,
                                                     mg_rank_channel_peer(rank, channel)));
}

/* Returns how many messages are left, and makes room for their backlog if there are any. */
static uint32_t count_backlog(struct collector *collector, uint32_t receiver, uint64_t sent,
                              uint64_t received)
{
    if (sent <= received)
        return 0;
    collector->backlogs->first[receiver]++;
    return sent - received < UINT32_MAX ? (uint32_t)(sent - received) : UINT32_MAX;
}

/* `pool_key` is the key of the receiver's channel for MG_TAG_OTHERS, which need not exist. */
static void add_to_pool(struct collector *collector, struct mg_backlog backlog,
                        struct mg_channel_key pool_key)
{
    uint32_t *number = mg_idmap_at(&collector->arena, &collector->pool_index,
                                   hash_key(backlog.receiver, pool_key));
    uint64_t sent = backlog.channel->count;

    if (!*number) {
        struct mg_channel *pooled =
            mg_arena_copy(&collector->analysis->arena, backlog.channel, sizeof *pooled);
        pooled->tag = MG_TAG_OTHERS;
        backlog.channel = pooled;
        MG_PUSH(&collector->arena, collector->pools)->backlog = backlog;
        *number = (uint32_t)collector->pools.count;
    }
    collector->pools.items[*number - 1].sent += sent;
}

static uint32_t note_sent(struct collector *collector, const struct mg_rank *sender,
                          const struct mg_channel *channel)
{
    struct mg_analysis *analysis = collector->analysis;
    struct mg_channel_key key;
    const struct mg_rank *receiver = far_end(analysis, sender, channel, &key);

    if (!mg_backlog_is_counted(analysis, receiver, channel->comm_id))
        return 0;
    const struct mg_channel *twin = find_channel(analysis, collector->backlogs, receiver, key);
    uint32_t index = mg_analysis_index(analysis, receiver);
    key.tag = MG_TAG_OTHERS;
    if (channel->tag != MG_TAG_OTHERS &&
        (twin || !find_channel(analysis, collector->backlogs, receiver, key)))
        return count_backlog(collector, index, channel->count, twin ? twin->count : 0);
    add_to_pool(collector,
                (struct mg_backlog){ channel, mg_analysis_index(analysis, sender), index,
                                     .source = key.peer },
                key);
    return 0;
}

static void note_received(struct collector *collector, const struct mg_rank *receiver,
                          const struct mg_channel *channel)
{
    struct mg_analysis *analysis = collector->analysis;
    struct mg_channel_key pool_key = key_of(receiver, channel), key;

    pool_key.tag = MG_TAG_OTHERS;
    uint32_t number = mg_idmap_get(&collector->pool_index,
                                   hash_key(mg_analysis_index(analysis, receiver), pool_key));
    const struct mg_rank *sender = number ? far_end(analysis, receiver, channel, &key) : NULL;
    if (sender && (channel->tag == MG_TAG_OTHERS ||
                   !find_channel(analysis, collector->backlogs, sender, key)))
        collector->pools.items[number - 1].received += channel->count;
}

static void settle_pools(struct collector *collector)
{
    if (!collector->pools.count)
        return;
    MG_EACH (rank, collector->analysis->job->ranks)
        MG_EACH (channel, rank->channels)
            if (!is_sent(channel))
                note_received(collector, rank, channel);
    MG_EACH (pool, collector->pools)
        pool->backlog.count =
            count_backlog(collector, pool->backlog.receiver, pool->sent, pool->received);
}

static struct mg_channel_key backlog_key(const struct mg_backlog *backlog)
{
    return (struct mg_channel_key){ backlog->channel->comm_id, backlog->source,
                                    backlog->channel->tag, backlog->channel->kind };
}

/* Compares the source first. That usually decides, without a read of the sender's channel. */
static int compare_backlog(const struct mg_backlog *backlog, struct mg_channel_key key)
{
    if (backlog->source != key.peer)
        return backlog->source < key.peer ? -1 : 1;
    return compare_keys(backlog_key(backlog), key);
}

static int by_key(const void *a, const void *b)
{
    return compare_backlog(a, backlog_key(b));
}

/* Each rank's `first` starts at the end of its backlogs. Going backwards through the senders leaves
   them in the order of their sources, as a rule. */
static void place_backlogs(struct collector *collector, size_t channels)
{
    struct mg_analysis *analysis = collector->analysis;
    struct mg_backlogs *backlogs = collector->backlogs;

    MG_EACH (pool, collector->pools)
        if (pool->backlog.count)
            backlogs->items[--backlogs->first[pool->backlog.receiver]] = pool->backlog;
    for (size_t index = analysis->job->ranks.count; index-- > 0;) {
        const struct mg_rank *sender = &analysis->job->ranks.items[index];
        for (size_t i = sender->channels.count; i-- > 0;) {
            const struct mg_channel *channel = &sender->channels.items[i];
            uint32_t count = collector->unreceived[--channels];
            struct mg_channel_key key;
            const struct mg_rank *receiver =
                count ? far_end(analysis, sender, channel, &key) : NULL;
            if (!receiver)
                continue;
            uint32_t to = mg_analysis_index(analysis, receiver);
            backlogs->items[--backlogs->first[to]] =
                (struct mg_backlog){ channel, (uint32_t)index, to, key.peer, .count = count };
        }
    }
}

static void sort_inbox(struct mg_backlog *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (items[i - 1].source >= items[i].source && by_key(&items[i - 1], &items[i]) > 0) {
            qsort(items, count, sizeof *items, by_key);
            return;
        }
    }
}

void mg_backlog_collect(struct mg_analysis *analysis, struct mg_backlogs *backlogs)
{
    struct collector collector = { .analysis = analysis, .backlogs = backlogs };
    size_t ranks = analysis->job->ranks.count, channels = 0;

    MG_EACH (rank, analysis->job->ranks)
        channels += rank->channels.count;
    uint32_t *unreceived = collector.unreceived = MG_NEW(&collector.arena, uint32_t, channels);
    uint32_t *first = backlogs->first = MG_NEW(&analysis->arena, uint32_t, ranks + 1);
    index_channels(analysis, backlogs);
    MG_EACH (rank, analysis->job->ranks)
        MG_EACH (channel, rank->channels)
            *unreceived++ = is_sent(channel) ? note_sent(&collector, rank, channel) : 0;
    settle_pools(&collector);

    for (size_t i = 0; i < ranks; i++)
        first[i + 1] += first[i];
    backlogs->items = MG_NEW(&analysis->arena, struct mg_backlog, first[ranks]);
    place_backlogs(&collector, channels);
    for (size_t i = 0; i < ranks; i++)
        sort_inbox(backlogs->items + first[i], first[i + 1] - first[i]);
    mg_arena_free(&collector.arena);
}

struct mg_backlog *mg_backlog_find(const struct mg_backlogs *backlogs, uint32_t receiver,
                                   struct mg_channel_key key)
{
    size_t first = backlogs->first[receiver], end = backlogs->first[receiver + 1];

    first += MG_BISECT(i, end - first, compare_backlog(&backlogs->items[first + i], key) < 0);
    return first < end && compare_backlog(&backlogs->items[first], key) == 0
               ? &backlogs->items[first]
               : NULL;
}
