/* The handlers of sends, receives and probes. Application thread.

   They are inlined into the wrappers, where the call's form is a constant. */
#pragma once

#include "interpose/objects/request_slots.h"
#include "interpose/objects/types.h"

MG_INLINE struct mg_op *mg_active_prepare(struct mg_active *active,
                                          const struct mg_arguments *given, enum mg_op_kind kind)
{
    return active->op =
               mg_recorder_prepare(active->recorder, false, active->frame.path, given->call, kind);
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
    if (MG_LIKELY(channel))
        mg_channel_count_receive(channel);
    else if (source != MPI_PROC_NULL)
        mg_request_count_wildcard(comm, status);
}

/* A send or a receive, as the program gave it. */
struct mg_message_args {
    MPI_Comm comm;
    MPI_Datatype datatype;
    MPI_Count count;
    int peer, tag;
    enum mg_op_kind kind;
};

/* Makes the cache entry of a message. */
struct mg_cache_entry *mg_message_describe(const struct mg_active *active, uint64_t fingerprint,
                                           struct mg_message_args message);

/* The cache entry of a message. A call with two messages gives each its own `call` here. */
MG_INLINE struct mg_cache_entry *mg_message_find(const struct mg_active *active, unsigned call,
                                                 struct mg_message_args message)
{
    uint64_t fingerprint = mg_cache_fingerprint(
        call, active->frame.path, MG_CACHE_WORD(message.comm), MG_CACHE_WORD(message.datatype),
        MG_CACHE_WORD(message.peer), MG_CACHE_WORD(message.tag));
    struct mg_cache_entry *cached =
        mg_cache_find_sized(&active->recorder->cache, fingerprint, message.count);

    return MG_LIKELY(cached) ? cached : mg_message_describe(active, fingerprint, message);
}

/* Starts the call's entry in the ring, and copies the rest of its cache entry to `active`. */
MG_INLINE void mg_message_prepare(struct mg_active *active, const struct mg_arguments *given,
                                  enum mg_op_kind kind, int peer)
{
    struct mg_message_args message = { given->comm, given->datatype, given->count,
                                       peer,        given->tag,      kind };
    struct mg_cache_entry *cached = active->cached = mg_message_find(active, given->call, message);

    active->comm = cached->comm;
    active->channel = cached->channel;
    active->flags = cached->request_flags;
    active->op = mg_recorder_follow(active->recorder, false, cached);
    if (!(given->call & MG_FORM_PERSISTENT))
        mg_recorder_add_step(active->recorder->trail, &cached->step);
}

/* Follows the request that the call has made. */
void mg_message_post(const struct mg_active *active, MPI_Request handle);

MG_INLINE void mg_send_before(struct mg_active *active, struct mg_arguments *given)
{
    enum mg_op_kind kind = given->mode == MG_MODE_SYNCHRONOUS ? MG_OP_SSEND
                           : given->mode == MG_MODE_BUFFERED  ? MG_OP_BSEND
                                                              : MG_OP_SEND;

    mg_message_prepare(active, given, kind, given->dest);
    if (!(given->call & MG_FORM_PERSISTENT) && MG_LIKELY(active->channel))
        active->op->seq = mg_channel_count_send(active->channel, active->op);
    mg_recorder_enter(active->recorder);
}

MG_INLINE void mg_send_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (MG_UNLIKELY(result != MPI_SUCCESS))
        mg_message_failed(active->comm);
    else if (mg_call_only_posts(given->call))
        mg_message_post(active, *given->request);
}

MG_INLINE void mg_recv_before(struct mg_active *active, struct mg_arguments *given)
{
    mg_message_prepare(active, given, MG_OP_RECV, given->source);
    if (!mg_call_only_posts(given->call))
        mg_recv_want_status(active, given, active->flags);
    mg_recorder_enter(active->recorder);
}

MG_INLINE void mg_recv_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (MG_UNLIKELY(result != MPI_SUCCESS))
        mg_message_failed(active->comm);
    else if (mg_call_only_posts(given->call))
        mg_message_post(active, *given->request);
    else
        mg_recv_count(active->comm, active->channel, given->source, given->status);
}

/* These take the source, tag and communicator from the frame, so that the wrapper need not keep
   them in registers across the call. */
void mg_iprobe_record_miss(struct mg_recorder *recorder, const struct mg_frame *frame,
                           uint64_t key);
void mg_iprobe_record_match(const struct mg_active *active, const MPI_Status *status);

enum { MG_IPROBE_SOURCE, MG_IPROBE_TAG, MG_IPROBE_COMM, MG_IPROBE_FLAG };

MG_INLINE void mg_iprobe_miss(struct mg_recorder *recorder, const struct mg_frame *frame)
{
    const uint64_t *args = frame->args;
    uint64_t key = mg_recorder_poll_key(recorder, frame->path + args[MG_IPROBE_COMM] * 0x2545f491,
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
