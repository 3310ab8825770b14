/* Fills the cache entries of sends and receives, and has the handlers of Sendrecv and of probes.
   Application thread. */
#include "interpose/handlers/point_to_point.h"

void mg_message_failed(struct mg_comm_state *comm)
{
    MG_TABLES_LOCKED;

    mg_comm_lose_count(comm);
}

/* Fills in a send and returns its channel; null for MPI_PROC_NULL. Under the lock. */
static struct mg_channel *address_send(struct mg_op *op, enum mg_op_kind kind,
                                       struct mg_comm_state *comm, int dest, int tag)
{
    op->comm_id = comm->id;
    op->tag = tag;
    if (MG_UNLIKELY(dest < 0))
        return NULL;
    op->peer = dest;
    op->kind = (uint8_t)kind;
    struct mg_channel *channel = mg_channel_find(comm, MG_CHANNEL_SENT, dest, tag);

    channel->buffered |= kind == MG_OP_BSEND;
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

/* Null unless the source and tag are known beforehand. Under the lock. */
static struct mg_channel *recv_channel(struct mg_comm_state *comm, uint32_t flags, int source,
                                       int tag)
{
    return flags == MG_TRACKED_RECEIVES ? mg_channel_find(comm, MG_CHANNEL_RECEIVED, source, tag)
                                        : NULL;
}

void mg_message_cached(struct mg_cache_entry *cached, enum mg_op_kind kind)
{
    struct mg_route *route = &cached->route;
    const struct mg_cache_key *key = &cached->key;
    struct mg_op *op = &cached->op;
    int tag = (int)key->detail;

    mg_type_note_cached(key);
    mg_op_clear(op, key->site, 0, key->call, MG_OP_OTHER);
    mg_op_set_amount(op, mg_type_measure(key->count, (MPI_Datatype)(intptr_t)key->datatype));
    MG_TABLES_LOCKED;
    route->comm = mg_comm_find(key->comm);
    route->flags = kind == MG_OP_RECV ? address_recv(op, kind, route->comm, key->peer, tag) : 0;
    route->channel = kind == MG_OP_RECV ? recv_channel(route->comm, route->flags, key->peer, tag)
                                        : address_send(op, kind, route->comm, key->peer, tag);
}

static void post_both(struct mg_active *active, MPI_Request handle, const struct mg_op *recv,
                      uint32_t flags)
{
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
    struct mg_op *send = active->op,
                 *recv = given->dest < 0 ? send : &active->recorder->published->second;
    bool replaces = given->mode == MG_MODE_REPLACE;
    struct mg_amount sent = mg_type_measure(replaces ? given->count : given->sendcount,
                                            replaces ? given->datatype : given->sendtype);
    struct mg_amount expected =
        replaces ? sent : mg_type_measure(given->recvcount, given->recvtype);

    mg_op_set_amount(send, sent);
    mg_op_clear(recv, active->frame.site, send->order, given->call,
                recv == send ? MG_OP_OTHER : MG_OP_NONE);
    mg_op_set_amount(recv, expected);

    MG_TABLES_LOCKED;
    struct mg_comm_state *comm = active->comm = mg_comm_find(MG_WORD(given->comm));
    active->second_channel = address_send(send, MG_OP_SEND, comm, given->dest, given->sendtag);
    if (active->second_channel)
        send->seq = mg_channel_count_send(active->second_channel, send);
    uint32_t flags = address_recv(recv, MG_OP_RECV, comm, given->source, given->recvtag);
    active->channel = recv_channel(comm, flags, given->source, given->recvtag);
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
    if (matches)
        mg_recv_want_status(active, given, MG_TRACKED_WILDCARD);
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
        mg_recorder_prepare(active->recorder, false, frame->site, frame->call, MG_OP_OTHER);
    struct mg_comm_state *comm = describe_iprobe(op, MG_OP_RECV, frame->args);

    mg_recorder_leave(active->recorder);
    mg_recv_count(comm, NULL, (int)frame->args[MG_IPROBE_SOURCE], status);
}
