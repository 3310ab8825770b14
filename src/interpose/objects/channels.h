/* Counts messages by communicator, peer and tag. Application thread, under the tables' lock. */
#pragma once

#include "interpose/objects/comms.h"

/* Never null. If the record is full, it returns a dummy channel and flags the communicator. */
struct mg_channel *mg_channel_find(struct mg_comm_state *comm, enum mg_channel_kind kind,
                                   int32_t peer, int32_t tag);

void mg_channels_release(struct mg_comm_state *comm);

/* Counts the send and returns its number on the channel. */
MG_INLINE uint64_t mg_channel_count_send(struct mg_channel *channel, const struct mg_op *op)
{
    channel->last_bytes = op->bytes;
    channel->last_site = op->site;
    channel->last_call = op->call;
    channel->last_tag = op->tag;
    return ++channel->count;
}
