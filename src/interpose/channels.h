/* Counts messages by communicator, peer and tag. Application thread, under the tables' lock. */
#ifndef MG_INTERPOSE_CHANNELS_H
#define MG_INTERPOSE_CHANNELS_H

#include "interpose/comms.h"
#include "interpose/slots.h"

extern __attribute__((visibility("hidden"))) struct mg_slots mg_channel_slots;

struct mg_channel *mg_channel_add(struct mg_comm_state *comm, enum mg_channel_kind kind,
                                  int32_t peer, int32_t tag);

void mg_channels_release(struct mg_comm_state *comm);

MG_INLINE unsigned mg_channel_bucket(uint64_t comm_id, enum mg_channel_kind kind, int32_t peer,
                                     int32_t tag)
{
    return mg_slots_bucket(comm_id + ((uint64_t)(uint32_t)tag << 32) +
                           (uint64_t)(uint32_t)peer * MG_CHANNEL_KINDS + kind);
}

MG_INLINE struct mg_channel *mg_channel_search(uint64_t comm_id, enum mg_channel_kind kind,
                                               int32_t peer, int32_t tag)
{
    unsigned slot = mg_channel_slots.buckets[mg_channel_bucket(comm_id, kind, peer, tag)];

    for (; MG_LIKELY(slot); slot = mg_channel_slots.next[slot]) {
        struct mg_channel *channel = &mg_record->channels[slot - 1];

        if (MG_LIKELY(channel->comm_id == comm_id && channel->peer == peer && channel->tag == tag &&
                      channel->kind == kind))
            return channel;
    }
    return NULL;
}

/* Never null: a count that has no room goes nowhere, and the communicator is flagged. */
MG_INLINE struct mg_channel *mg_channel_find(struct mg_comm_state *comm, enum mg_channel_kind kind,
                                             int32_t peer, int32_t tag)
{
    struct mg_channel *channel = mg_channel_search(comm->id, kind, peer, tag);

    return MG_LIKELY(channel) ? channel : mg_channel_add(comm, kind, peer, tag);
}

/* Counts the send and gives it its number on the channel. */
MG_INLINE void mg_channel_count_send(struct mg_channel *channel, struct mg_op *op)
{
    channel->last_bytes = op->bytes;
    channel->last_site = op->site;
    channel->last_call = op->call;
    channel->last_tag = op->tag;
    op->seq = ++channel->count;
}

#endif
