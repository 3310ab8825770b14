/* Counts messages by communicator, peer and tag. Application thread, under the tables' lock. */
#pragma once

#include "interpose/objects/comms.h"

/* Never null. If the record is full, it returns a dummy channel and flags the communicator. */
struct mg_channel *mg_channel_find(struct mg_comm_state *comm, enum mg_channel_kind kind,
                                   int32_t peer, int32_t tag);

/* The same, taking the lock unless the thread has a memo. */
struct mg_channel *mg_channel_lookup(struct mg_comm_state *comm, enum mg_channel_kind kind,
                                     int32_t peer, int32_t tag);

void mg_channels_release(struct mg_comm_state *comm);

/* The functions below need no lock. */

MG_INLINE void mg_channel_show_send(struct mg_channel *channel, const struct mg_op *op)
{
    __atomic_store_n(&channel->last_bytes, op->bytes, __ATOMIC_RELAXED);
    __atomic_store_n(&channel->last_site, op->site, __ATOMIC_RELAXED);
    __atomic_store_n(&channel->last_call, op->call, __ATOMIC_RELAXED);
    __atomic_store_n(&channel->last_tag, op->tag, __ATOMIC_RELAXED);
}

/* Counts the send and returns its number on the channel. */
MG_INLINE uint64_t mg_channel_count_send(struct mg_channel *channel, const struct mg_op *op)
{
    mg_channel_show_send(channel, op);
    return mg_tables_count(&channel->count, mg_tables_need_lock());
}

MG_INLINE void mg_channel_count_receive(struct mg_channel *channel)
{
    mg_tables_count(&channel->count, mg_tables_need_lock());
}
