/* Hands out the record's channels. Application thread, under the tables' lock. */
#include "interpose/objects/channels.h"

#include "base/clock.h"
#include "interpose/objects/slots.h"

/* A program that never uses a tag twice must leave room for other peers and communicators. */
enum {
    MOST_TAGGED = MG_RECORD_CHANNELS * 3 / 4,
    MOST_TAGGED_ON_ONE_COMM = MG_RECORD_CHANNELS / 2,
};

static struct mg_slots slots;

static unsigned bucket_of(uint64_t comm_id, enum mg_channel_kind kind, int32_t peer, int32_t tag)
{
    return mg_slots_bucket(comm_id + ((uint64_t)(uint32_t)tag << 32) +
                           (uint64_t)(uint32_t)peer * MG_CHANNEL_KINDS + kind);
}

/* The even entries are used first. They share no cache line, so threads that count on different
   channels do not slow each other. */
static struct mg_channel *channel_in(unsigned slot)
{
    unsigned twice = 2 * (slot - 1);

    return &mg_record->channels[twice % MG_RECORD_CHANNELS + twice / MG_RECORD_CHANNELS];
}

static struct mg_channel *search(uint64_t comm_id, enum mg_channel_kind kind, int32_t peer,
                                 int32_t tag)
{
    unsigned slot = slots.buckets[bucket_of(comm_id, kind, peer, tag)];

    for (; MG_LIKELY(slot); slot = slots.next[slot]) {
        struct mg_channel *channel = channel_in(slot);

        if (MG_LIKELY(channel->comm_id == comm_id && channel->peer == peer && channel->tag == tag &&
                      channel->kind == kind))
            return channel;
    }
    return NULL;
}

static struct mg_channel *add(struct mg_comm_state *comm, enum mg_channel_kind kind, int32_t peer,
                              int32_t tag)
{
    static struct mg_channel nowhere;

    if (comm->hidden)
        return &nowhere;

    /* Once a peer's tags share one channel, they keep it. A new channel for this tag would lack the
       tag's earlier messages. */
    struct mg_channel *shared = search(comm->id, kind, peer, MG_TAG_OTHERS);
    if (shared)
        return shared;
    if (comm->tagged_channels < MOST_TAGGED_ON_ONE_COMM &&
        mg_slots_make_room(&slots, MOST_TAGGED)) {
        comm->tagged_channels++;
    } else if (mg_slots_make_room(&slots, MG_RECORD_CHANNELS)) {
        mg_record_add_gap(MG_GAP_CHANNELS);
        tag = MG_TAG_OTHERS;
    } else {
        mg_comm_lose_count(comm);
        return &nowhere;
    }
    unsigned slot = mg_slots_claim(&slots, bucket_of(comm->id, kind, peer, tag), &comm->channels);
    struct mg_channel *channel = channel_in(slot);

    *channel = (struct mg_channel){ .peer = peer, .tag = tag, .kind = (uint8_t)kind };
    __atomic_store_n(&channel->comm_id, comm->id, __ATOMIC_RELEASE);
    mg_record->mpi.channels_used =
        (uint32_t)mg_clamp(2ULL * slots.ever_used, 0, MG_RECORD_CHANNELS);
    return channel;
}

struct mg_channel *mg_channel_find(struct mg_comm_state *comm, enum mg_channel_kind kind,
                                   int32_t peer, int32_t tag)
{
    struct mg_channel *channel = search(comm->id, kind, peer, tag);

    return channel ? channel : add(comm, kind, peer, tag);
}

struct mg_channel *mg_channel_lookup(struct mg_comm_state *comm, enum mg_channel_kind kind,
                                     int32_t peer, int32_t tag)
{
    struct mg_memo *memo = mg_memo_find(MG_MEMO_CHANNEL, comm->id,
                                        (uint64_t)peer * MG_CHANNEL_KINDS + kind, (uint32_t)tag);

    if (memo && memo->found)
        return memo->found;
    MG_TABLES_LOCKED;
    return mg_memo_keep(memo, mg_channel_find(comm, kind, peer, tag));
}

void mg_channels_release(struct mg_comm_state *comm)
{
    for (unsigned slot; (slot = mg_slots_release(&slots, &comm->channels));)
        channel_in(slot)->comm_id = 0;
}
