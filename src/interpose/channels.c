/* Hands out the record's channels. Application thread, under the tables' lock. */
#include "interpose/channels.h"

/* A program that never uses a tag twice must leave room for other peers and communicators. */
enum {
    MOST_TAGGED = MG_RECORD_CHANNELS * 3 / 4,
    MOST_TAGGED_ON_ONE_COMM = MG_RECORD_CHANNELS / 2,
};

struct mg_slots mg_channel_slots;

static bool has_room(uint32_t limit)
{
    while (mg_channel_slots.live >= limit)
        if (!mg_comm_evict_oldest())
            return false;
    return true;
}

struct mg_channel *mg_channel_add(struct mg_comm_state *comm, enum mg_channel_kind kind,
                                  int32_t peer, int32_t tag)
{
    static struct mg_channel nowhere;

    if (comm->hidden)
        return &nowhere;

    /* Once a peer's tags share a channel, a new one for this tag might lack its earlier messages.
     */
    struct mg_channel *shared = mg_channel_search(comm->id, kind, peer, MG_TAG_OTHERS);
    if (shared)
        return shared;
    if (comm->tagged_channels < MOST_TAGGED_ON_ONE_COMM && has_room(MOST_TAGGED)) {
        comm->tagged_channels++;
    } else if (has_room(MG_RECORD_CHANNELS)) {
        mg_record_add_gap(MG_GAP_CHANNELS);
        tag = MG_TAG_OTHERS;
    } else {
        mg_comm_lose_count(comm);
        return &nowhere;
    }
    unsigned slot = mg_slots_claim(&mg_channel_slots, mg_channel_bucket(comm->id, kind, peer, tag),
                                   &comm->channels);
    struct mg_channel *channel = &mg_record->channels[slot - 1];

    *channel = (struct mg_channel){ .peer = peer, .tag = tag, .kind = (uint8_t)kind };
    __atomic_store_n(&channel->comm_id, comm->id, __ATOMIC_RELEASE);
    mg_record->mpi.channels_used = mg_channel_slots.ever_used;
    return channel;
}

void mg_channels_release(struct mg_comm_state *comm)
{
    for (unsigned slot; (slot = mg_slots_release(&mg_channel_slots, &comm->channels));)
        mg_record->channels[slot - 1].comm_id = 0;
}
