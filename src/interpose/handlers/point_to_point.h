/* The handlers of sends, receives and probes. Application thread.

   They are inlined into the wrappers, where the call's form is a constant. */
#pragma once

#include "interpose/objects/requests.h"
#include "interpose/objects/types.h"

MG_INLINE struct mg_op *mg_active_prepare(struct mg_active *active,
                                          const struct mg_arguments *given, enum mg_op_kind kind)
{
    return active->op =
               mg_recorder_prepare(active->recorder, false, active->frame.site, given->call, kind);
}

/* Records the call as in progress, with no more said about it. */
MG_INLINE void mg_active_enter_plainly(struct mg_active *active, const struct mg_arguments *given)
{
    mg_active_prepare(active, given, MG_OP_OTHER);
    mg_recorder_enter(active->recorder);
}

/* A wildcard's real source is only in the status. */
MG_INLINE void mg_recv_want_status(struct mg_active *active, struct mg_arguments *given,
                                   uint32_t flags)
{
    if (flags & MG_TRACKED_WILDCARD && given->status == MPI_STATUS_IGNORE)
        given->status = &active->status;
}

/* A failed call may or may not have moved its message. */
MG_COLD void mg_message_failed(struct mg_comm_state *comm);

/* Counts what a blocking receive got. */
MG_INLINE void mg_recv_count(struct mg_comm_state *comm, struct mg_channel *channel, int source,
                             const MPI_Status *status)
{
    bool locked = mg_tables_lock();

    if (MG_LIKELY(channel))
        channel->count++;
    else if (source != MPI_PROC_NULL)
        mg_request_count_wildcard(comm, status);
    mg_tables_unlock(locked);
}

/* Fills in the rest of a cache entry whose key is set. */
void mg_message_cached(struct mg_cache_entry *cached, enum mg_op_kind kind);

/* Starts the call's entry in the ring, and copies the rest of its cache entry to `active`. */
MG_INLINE const struct mg_cache_entry *mg_message_prepare(struct mg_active *active,
                                                          const struct mg_arguments *given,
                                                          enum mg_op_kind kind, int peer)
{
    struct mg_cache_key key = { active->frame.site, MG_WORD(given->comm), MG_WORD(given->datatype),
                                given->count,       MG_WORD(given->tag),  peer,
                                given->call };
    struct mg_cache_entry *cached = mg_cache_slot(active->recorder->cache, key);

    if (!mg_cache_entry_fits(cached, key)) {
        mg_cache_entry_begin(cached, key);
        mg_message_cached(cached, kind);
    }
    active->cached = cached;
    active->comm = cached->route.comm;
    active->channel = cached->route.channel;
    active->flags = cached->route.flags;
    active->op = mg_recorder_follow(active->recorder, false, cached);
    return cached;
}

/* Follows the request that the call has made. */
MG_INLINE void mg_message_post(struct mg_active *active, const struct mg_arguments *given)
{
    bool locked = mg_tables_lock();

    if (given->call & MG_FORM_NONBLOCKING)
        mg_request_post(*given->request, active->op, active->comm, active->channel, active->flags);
    else
        mg_request_post_persistent(*given->request, active->op, active->comm, active->channel,
                                   active->flags);
    mg_tables_unlock(locked);
}

MG_INLINE void mg_send_before(struct mg_active *active, struct mg_arguments *given)
{
    enum mg_op_kind kind = given->mode == MG_MODE_SYNCHRONOUS ? MG_OP_SSEND
                           : given->mode == MG_MODE_BUFFERED  ? MG_OP_BSEND
                                                              : MG_OP_SEND;
    const struct mg_cache_entry *cached = mg_message_prepare(active, given, kind, given->dest);

    if (!(given->call & MG_FORM_PERSISTENT) && MG_LIKELY(cached->route.channel)) {
        bool locked = mg_tables_lock();

        active->op->seq = mg_channel_count_send(cached->route.channel, &cached->op);
        mg_tables_unlock(locked);
    }
    mg_recorder_enter(active->recorder);
}

MG_INLINE void mg_send_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (MG_UNLIKELY(result != MPI_SUCCESS))
        mg_message_failed(active->comm);
    else if (mg_call_only_posts(given->call))
        mg_message_post(active, given);
}

MG_INLINE void mg_recv_before(struct mg_active *active, struct mg_arguments *given)
{
    const struct mg_cache_entry *cached =
        mg_message_prepare(active, given, MG_OP_RECV, given->source);

    if (!mg_call_only_posts(given->call))
        mg_recv_want_status(active, given, cached->route.flags);
    mg_recorder_enter(active->recorder);
}

MG_INLINE void mg_recv_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (MG_UNLIKELY(result != MPI_SUCCESS))
        mg_message_failed(active->comm);
    else if (mg_call_only_posts(given->call))
        mg_message_post(active, given);
    else
        mg_recv_count(active->comm, active->channel, given->source, given->status);
}

/* These take the source, tag and communicator from the frame, so that the wrapper need not keep
   them in registers across the call. */
void mg_iprobe_record_miss(struct mg_recorder *recorder, const struct mg_frame *frame,
                           uint64_t key);
void mg_iprobe_record_match(const struct mg_active *active, const MPI_Status *status);

enum { MG_IPROBE_SOURCE, MG_IPROBE_TAG, MG_IPROBE_COMM };

MG_INLINE void mg_iprobe_miss(struct mg_recorder *recorder, const struct mg_frame *frame)
{
    const uint64_t *args = frame->args;
    uint64_t key = mg_recorder_poll_key(recorder, frame->site + args[MG_IPROBE_COMM],
                                        args[MG_IPROBE_SOURCE], args[MG_IPROBE_TAG]);

    if (MG_UNLIKELY(mg_recorder_miss(recorder, key)))
        mg_iprobe_record_miss(recorder, frame, key);
}

MG_INLINE void mg_iprobe_before(struct mg_active *active, struct mg_arguments *given)
{
    if (given->mode == MG_MODE_MATCH)
        mg_recv_want_status(active, given, MG_TRACKED_WILDCARD);
}

/* Finding a message without receiving it is not progress, since the program may do that for
   ever. */
MG_INLINE void mg_iprobe_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    if (MG_UNLIKELY(result != MPI_SUCCESS))
        return;
    if (!*given->flag)
        mg_iprobe_miss(active->recorder, &active->frame);
    else if (given->mode == MG_MODE_MATCH)
        mg_iprobe_record_match(active, given->status);
}

MG_DECLARE_HANDLERS(sendrecv);
MG_DECLARE_HANDLERS(probe);
