/* The handlers of sends, receives and probes. Application thread.

   They are inlined into the wrappers, where the call's form is a constant. Whatever can be done
   after the call is done there, while the message is on its way. A call that only posts an
   operation shows as MG_OP_OTHER while in progress, since it waits for no peer. */
#ifndef MG_INTERPOSE_POINT_TO_POINT_H
#define MG_INTERPOSE_POINT_TO_POINT_H

#include "interpose/requests.h"
#include "interpose/types.h"

MG_INLINE bool mg_call_only_posts(unsigned call)
{
    return call & (MG_FORM_NONBLOCKING | MG_FORM_PERSISTENT);
}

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

/* Fills in a send and returns its channel; null for MPI_PROC_NULL. Under the lock. */
MG_INLINE struct mg_channel *mg_send_address(struct mg_op *op, enum mg_op_kind kind,
                                             struct mg_comm_state *comm, int dest, int tag)
{
    op->comm_id = comm->id;
    op->tag = tag;
    if (MG_UNLIKELY(dest < 0))
        return NULL;
    op->peer = dest;
    op->kind = (uint8_t)kind;
    return mg_channel_find(comm, MG_CHANNEL_SENT, dest, tag);
}

/* Fills in a receive or probe, and returns the flags of a request for it: none for MPI_PROC_NULL.
 */
MG_INLINE uint32_t mg_recv_address(struct mg_op *op, enum mg_op_kind kind,
                                   const struct mg_comm_state *comm, int source, int tag)
{
    op->comm_id = comm->id;
    op->tag = tag == MPI_ANY_TAG ? MG_TAG_ANY : tag;
    if (MG_UNLIKELY(source < 0 && source != MPI_ANY_SOURCE))
        return 0;
    op->peer = source < 0 ? MG_PEER_ANY : source;
    op->kind = (uint8_t)kind;
    return MG_TRACKED_RECEIVES | (source < 0 || tag < 0 ? MG_TRACKED_WILDCARD : 0);
}

/* Null unless the source and tag are known beforehand. Under the lock. */
MG_INLINE struct mg_channel *mg_recv_channel(struct mg_comm_state *comm, uint32_t flags, int source,
                                             int tag)
{
    return flags == MG_TRACKED_RECEIVES ? mg_channel_find(comm, MG_CHANNEL_RECEIVED, source, tag)
                                        : NULL;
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

/* Describes a send, and counts or follows it as its form requires. */
MG_INLINE void mg_send_record(struct mg_active *active, const struct mg_arguments *given,
                              struct mg_op *op)
{
    enum mg_op_kind kind = given->mode == MG_MODE_SYNCHRONOUS ? MG_OP_SSEND
                           : given->mode == MG_MODE_BUFFERED  ? MG_OP_BSEND
                                                              : MG_OP_SEND;

    mg_op_set_amount(op, mg_type_measure(given->count, given->datatype));
    bool locked = mg_tables_lock();
    struct mg_comm_state *comm = active->comm = mg_comm_find(MG_WORD(given->comm));
    struct mg_channel *channel = mg_send_address(op, kind, comm, given->dest, given->tag);

    if (given->call & MG_FORM_PERSISTENT)
        mg_request_post_persistent(*given->request, op, comm, channel, 0);
    else if (MG_LIKELY(channel))
        mg_channel_count_send(channel, op);
    if (given->call & MG_FORM_NONBLOCKING)
        mg_request_post(*given->request, op, comm, channel, 0);
    mg_tables_unlock(locked);
}

MG_INLINE void mg_send_before(struct mg_active *active, struct mg_arguments *given)
{
    struct mg_op *op = mg_active_prepare(active, given, MG_OP_OTHER);

    if (!mg_call_only_posts(given->call))
        mg_send_record(active, given, op);
    mg_recorder_enter(active->recorder);
}

MG_INLINE void mg_send_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (mg_call_only_posts(given->call) && MG_LIKELY(result == MPI_SUCCESS))
        mg_send_record(active, given, active->op);
    else if (MG_UNLIKELY(result != MPI_SUCCESS) && !mg_call_only_posts(given->call))
        mg_message_failed(active->comm);
}

/* Describes a receive, and follows it if its form requires. Returns the flags of its request. */
MG_INLINE uint32_t mg_recv_record(struct mg_active *active, const struct mg_arguments *given,
                                  struct mg_op *op)
{
    mg_op_set_amount(op, mg_type_measure(given->count, given->datatype));
    bool locked = mg_tables_lock();
    struct mg_comm_state *comm = active->comm = mg_comm_find(MG_WORD(given->comm));
    uint32_t flags = mg_recv_address(op, MG_OP_RECV, comm, given->source, given->tag);
    struct mg_channel *channel = active->channel =
        mg_recv_channel(comm, flags, given->source, given->tag);

    if (given->call & MG_FORM_PERSISTENT)
        mg_request_post_persistent(*given->request, op, comm, channel, flags);
    else if (given->call & MG_FORM_NONBLOCKING)
        mg_request_post(*given->request, op, comm, channel, flags);
    mg_tables_unlock(locked);
    return flags;
}

MG_INLINE void mg_recv_before(struct mg_active *active, struct mg_arguments *given)
{
    struct mg_op *op = mg_active_prepare(active, given, MG_OP_OTHER);

    if (!mg_call_only_posts(given->call))
        mg_recv_want_status(active, given, mg_recv_record(active, given, op));
    mg_recorder_enter(active->recorder);
}

MG_INLINE void mg_recv_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (mg_call_only_posts(given->call)) {
        if (MG_LIKELY(result == MPI_SUCCESS))
            mg_recv_record(active, given, active->op);
    } else if (MG_LIKELY(result == MPI_SUCCESS)) {
        mg_recv_count(active->comm, active->channel, given->source, given->status);
    } else {
        mg_message_failed(active->comm);
    }
}

void mg_iprobe_record_miss(struct mg_active *active, struct mg_op *missed, MPI_Comm comm,
                           int source, int tag);
void mg_iprobe_record_match(struct mg_active *active, MPI_Comm comm, int source, int tag,
                            const MPI_Status *status);

MG_INLINE void mg_iprobe_before(struct mg_active *active, struct mg_arguments *given)
{
    if (given->mode == MG_MODE_MATCH)
        mg_recv_want_status(active, given, MG_TRACKED_WILDCARD);
}

/* A message that is only seen is no progress: the program may see it for ever and not take it. */
MG_INLINE void mg_iprobe_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    if (MG_UNLIKELY(result != MPI_SUCCESS))
        return;
    if (!*given->flag) {
        uint64_t envelope = (uint64_t)(uint32_t)given->source << 32 | (uint32_t)given->tag;
        struct mg_op *missed = mg_recorder_miss(
            active->recorder,
            (struct mg_poll_key){ active->frame.site, MG_WORD(given->comm), envelope });

        if (MG_UNLIKELY(missed))
            mg_iprobe_record_miss(active, missed, given->comm, given->source, given->tag);
    } else if (given->mode == MG_MODE_MATCH) {
        mg_iprobe_record_match(active, given->comm, given->source, given->tag, given->status);
    }
}

MG_DECLARE_HANDLERS(sendrecv);
MG_DECLARE_HANDLERS(probe);

#endif
