/* Fills the cache entries of sends and receives, and has the handlers of Sendrecv and of probes.
   Application thread. */
#include "interpose/handlers/point_to_point.h"

void mg_message_failed(struct mg_comm_state *comm)
{
    MG_TABLES_LOCKED;

    mg_comm_lose_count(comm);
}

/* Fills in a send and returns its channel; null for MPI_PROC_NULL. */
static struct mg_channel *address_send(struct mg_op *op, enum mg_op_kind kind,
                                       struct mg_comm_state *comm, int dest, int tag)
{
    op->comm_id = comm->id;
    op->tag = tag;
    if (MG_UNLIKELY(dest < 0))
        return NULL;
    op->peer = dest;
    op->kind = (uint8_t)kind;
    struct mg_channel *channel = mg_channel_lookup(comm, MG_CHANNEL_SENT, dest, tag);

    if (kind == MG_OP_BSEND)
        __atomic_store_n(&channel->buffered, 1, __ATOMIC_RELAXED);
    return channel;
}

/* Fills in a receive or probe. Returns its request's flags, which are 0 for MPI_PROC_NULL. */
static uint32_t address_recv(struct mg_op *op, enum mg_op_kind kind,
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

struct mg_cache_entry *mg_message_describe(const struct mg_active *active, uint64_t fingerprint,
                                           struct mg_message_args message)
{
    const struct mg_frame *frame = &active->frame;
    const struct mg_type *type =
        message.count > 0 ? mg_type_find_for_cache(message.datatype) : NULL;
    struct mg_cache_entry *cached =
        mg_cache_claim(&active->recorder->cache, fingerprint, message.count);
    struct mg_comm_state *comm = cached->comm = mg_comm_lookup(MG_WORD(message.comm));
    struct mg_op *op = &cached->op;

    mg_op_clear(op, frame->path, 0, frame->call, MG_OP_OTHER);
    if (type)
        mg_op_set_amount(op, mg_amount_of((uint64_t)message.count, type->bytes, &type->signature));
    cached->type = type;
    if (message.kind == MG_OP_RECV) {
        cached->request_flags =
            (uint16_t)address_recv(op, MG_OP_RECV, comm, message.peer, message.tag);
        cached->channel = cached->request_flags == MG_TRACKED_RECEIVES
                              ? mg_channel_lookup(comm, MG_CHANNEL_RECEIVED, op->peer, op->tag)
                              : NULL;
    } else {
        cached->request_flags = 0;
        cached->channel = address_send(op, message.kind, comm, message.peer, message.tag);
    }
    cached->step = mg_step_of(op);
    return cached;
}

void mg_message_post(const struct mg_active *active, MPI_Request handle)
{
    struct mg_channel *counted = active->flags ? active->channel : NULL;
    uint64_t buffer = active->frame.args[0];

    if (active->frame.call & MG_FORM_PERSISTENT) {
        MG_TABLES_LOCKED;
        mg_request_post_persistent(handle, active->op, active->comm, active->channel,
                                   active->flags);
    } else if (mg_backend_is_strict) {
        mg_request_post_locking(handle, active->op, active->comm, active->channel, active->flags,
                                buffer);
    } else {
        mg_request_slot_post(handle, active->op, active->comm, counted, active->flags, buffer);
    }
}

static void post_both(struct mg_active *active, MPI_Request handle, const struct mg_op *recv,
                      uint32_t flags)
{
    MG_TABLES_LOCKED;
    struct mg_comm_state *comm = active->comm;

    if (!active->second_channel || !flags || mg_abi_request_is_born_complete(handle)) {
        /* Its status cannot be trusted. */
        if (flags & MG_TRACKED_WILDCARD)
            mg_comm_lose_count(comm);
        mg_request_post(handle, flags ? recv : active->op, comm, active->channel, flags);
        return;
    }
    struct mg_tracked *receiving = mg_request_new(comm, active->channel, flags);
    if (!receiving)
        return;
    mg_request_activate(receiving, recv);
    receiving->partner = mg_request_new(comm, active->second_channel, 0);
    if (receiving->partner)
        mg_request_activate(receiving->partner, active->op);
    mg_request_bind(receiving, handle);
}

/* The send is the call's operation and the receive its second, unless there is only a receive. */
static uint32_t record_both(struct mg_active *active, const struct mg_arguments *given)
{
    struct mg_recorder *recorder = active->recorder;
    struct mg_op *send = active->op, *recv = given->dest < 0 ? send : &recorder->published->second;
    uint64_t order = send->order;
    bool replaces = given->mode == MG_MODE_REPLACE;
    struct mg_message_args message = { given->comm,
                                       replaces ? given->datatype : given->sendtype,
                                       replaces ? given->count : given->sendcount,
                                       given->dest,
                                       given->sendtag,
                                       MG_OP_SEND };
    struct mg_cache_entry *cached = mg_message_find(active, given->call, message);

    *send = cached->op;
    send->order = order;
    active->second_channel = cached->channel;
    if (cached->channel) {
        send->seq = mg_channel_count_send(cached->channel, send);
        mg_recorder_add_step(recorder->trail, &cached->step);
    }

    message = (struct mg_message_args){ given->comm,
                                        replaces ? given->datatype : given->recvtype,
                                        replaces ? given->count : given->recvcount,
                                        given->source,
                                        given->recvtag,
                                        MG_OP_RECV };
    cached = mg_message_find(active, MG_CALLS + given->call, message);
    uint32_t flags = cached->request_flags;

    *recv = cached->op;
    recv->order = order;
    if (flags)
        mg_recorder_add_step(recorder->trail, &cached->step);
    else if (recv != send)
        recv->kind = MG_OP_NONE;
    active->comm = cached->comm;
    active->channel = cached->channel;
    if (mg_call_only_posts(given->call))
        post_both(active, *given->request, recv, flags);
    return flags;
}

void mg_sendrecv_before(struct mg_active *active, struct mg_arguments *given)
{
    mg_active_prepare(active, given, MG_OP_OTHER);
    if (!mg_call_only_posts(given->call))
        mg_recv_want_status(active, given, record_both(active, given));
    mg_recorder_enter(active->recorder);
}

void mg_sendrecv_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (mg_call_only_posts(given->call)) {
        if (result == MPI_SUCCESS)
            record_both(active, given);
    } else if (result == MPI_SUCCESS) {
        mg_recv_count(active->comm, active->channel, given->source, given->status);
    } else {
        mg_message_failed(active->comm);
    }
}

void mg_probe_before(struct mg_active *active, struct mg_arguments *given)
{
    bool matches = given->mode == MG_MODE_MATCH;
    struct mg_op *op = mg_active_prepare(active, given, MG_OP_OTHER);

    active->comm = mg_comm_lookup(MG_WORD(given->comm));
    op->flags = MG_OP_UNSIZED;
    address_recv(op, matches ? MG_OP_RECV : MG_OP_PROBE, active->comm, given->source, given->tag);
    if (matches) {
        mg_recv_want_status(active, given, MG_TRACKED_WILDCARD);
        mg_recorder_add_op(active->recorder, op);
    }
    mg_recorder_enter(active->recorder);
}

void mg_probe_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (given->mode == MG_MODE_MATCH && result == MPI_SUCCESS)
        mg_recv_count(active->comm, NULL, given->source, given->status);
}

static struct mg_comm_state *describe_iprobe(struct mg_op *op, enum mg_op_kind kind,
                                             const uint64_t *args)
{
    struct mg_comm_state *comm = mg_comm_lookup(args[MG_IPROBE_COMM]);

    op->flags = MG_OP_UNSIZED;
    address_recv(op, kind, comm, (int)args[MG_IPROBE_SOURCE], (int)args[MG_IPROBE_TAG]);
    return comm;
}

void mg_iprobe_record_miss(struct mg_recorder *recorder, const struct mg_frame *frame, uint64_t key)
{
    struct mg_op *missed = mg_recorder_add_poll(recorder, key, frame, MG_OP_OTHER);

    if (missed)
        describe_iprobe(missed, MG_OP_PROBE, frame->args);
}

void mg_iprobe_record_match(const struct mg_active *active, const MPI_Status *status)
{
    const struct mg_frame *frame = &active->frame;
    struct mg_op *op =
        mg_recorder_prepare(active->recorder, false, frame->path, frame->call, MG_OP_OTHER);
    struct mg_comm_state *comm = describe_iprobe(op, MG_OP_RECV, frame->args);

    mg_recorder_add_op(active->recorder, op);
    mg_recorder_leave(active->recorder);
    mg_recv_count(comm, NULL, (int)frame->args[MG_IPROBE_SOURCE], status);
}
