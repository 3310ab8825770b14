/* The steps of recording a collective that are not inlined. Application thread. */
#include "interpose/handlers/collectives.h"

#include "calls/predefined.h"
#include "interpose/handlers/handlers.h"

unsigned mg_collective_reduction(MPI_Op op)
{
#define RETURN_IF_EQUAL(name)                                                                      \
    if (op == MPI_##name)                                                                          \
        return MG_REDUCTION_##name;
    MG_REDUCTIONS(RETURN_IF_EQUAL)
    return MG_REDUCTION_USER;
}

static int32_t root_of(const struct mg_pattern *given)
{
    enum mg_flow flow = mg_call_traits(given->call)->flow;

    if (flow != MG_FLOW_FROM_ROOT && flow != MG_FLOW_TO_ROOT)
        return MG_PEER_NONE;
    return given->root >= 0 ? given->root : given->root == MPI_ROOT ? MG_PEER_ROOT : MG_PEER_NONE;
}

static unsigned reduction_of(const struct mg_pattern *given)
{
    enum mg_mode mode = given->mode;
    bool reduces = mode == MG_MODE_ALLREDUCE || mode == MG_MODE_SCAN ||
                   mode == MG_MODE_REDUCE_SCATTER ||
                   (mode == MG_MODE_REDUCE && given->root != MPI_PROC_NULL);

    return reduces ? mg_collective_reduction(given->op) : MG_REDUCTION_NONE;
}

/* A non-blocking collective does not wait when it is posted. MPI may make the members of a
   persistent one wait for each other when they create it. */
static enum mg_op_kind kind_in_progress(unsigned call, enum mg_op_kind kind)
{
    return call & MG_FORM_NONBLOCKING  ? MG_OP_OTHER
           : call & MG_FORM_PERSISTENT ? MG_OP_COLL_LOOSE
                                       : kind;
}

static struct mg_cache_entry *claim(struct mg_active *active, const struct mg_pattern *given,
                                    const struct mg_comm_state *comm, uint64_t fingerprint)
{
    struct mg_cache *cache = &active->recorder->cache;
    bool is_two_sided = given->mode == MG_MODE_ALLGATHER;
    MPI_Count count = is_two_sided ? given->recvcount : given->count;

    /* Between two groups, some ranks' counts and types are not significant. */
    const struct mg_type *type =
        count > 0 && !(comm->remote_size && given->root == MPI_PROC_NULL)
            ? mg_type_find_for_cache(is_two_sided ? given->recvtype : given->datatype)
            : NULL;
    struct mg_cache_entry *cached = mg_cache_claim(cache, fingerprint, count);

    cached->type = comm->remote_size ? NULL : type;
    return cached;
}

void mg_collective_record(struct mg_active *active, const struct mg_pattern *given,
                          uint64_t fingerprint)
{
    struct mg_comm_state *comm = mg_comm_lookup(MG_WORD(given->comm));

    if (!comm->id) {
        active->cached = &active->recorder->cache.unkept;
        mg_collective_enter(active, comm, MG_OP_OTHER, MG_PEER_NONE);
        return;
    }
    struct mg_collective_share part = mg_collective_part(comm, given);
    struct mg_cache_entry *cached =
        fingerprint ? claim(active, given, comm, fingerprint) : &active->recorder->cache.unkept;

    cached->kind = (uint8_t)part.kind;
    mg_op_clear(&cached->op, active->frame.path, 0, given->call,
                kind_in_progress(given->call, part.kind));
    mg_op_set_amount(&cached->op, part.share);
    cached->op.peer = root_of(given);
    cached->op.reduction = (uint8_t)reduction_of(given);
    if (!comm->remote_size)
        part.agreement.operation = (uint64_t)(uint32_t)cached->op.peer << 8 | cached->op.reduction;
    mg_digest_cached(cached, comm, &part.agreement);
    mg_collective_follow(active, cached, &part.agreement);
}

void mg_collective_failed(struct mg_comm_state *comm)
{
    MG_TABLES_LOCKED;

    comm->published->flags |= MG_COMM_UNSURE_ID;
}

void mg_collective_enter(struct mg_active *active, struct mg_comm_state *comm, enum mg_op_kind kind,
                         int32_t root)
{
    const struct mg_frame *frame = &active->frame;
    bool waits = comm->id && !(frame->call & MG_FORM_NONBLOCKING);
    struct mg_op *op = mg_recorder_prepare(active->recorder, comm->id != 0, frame->path,
                                           frame->call, waits ? kind : MG_OP_OTHER);

    active->op = op;
    active->comm = comm;
    active->kind = comm->id ? kind : MG_OP_OTHER;
    op->peer = root;
    op->flags = MG_OP_UNSIZED;
    if (comm->id) {
        mg_digest_number(comm, op, &(struct mg_agreement){ .operation = (uint32_t)root });
        mg_recorder_add_op(active->recorder, op);
    }
    mg_recorder_enter(active->recorder);
}

/* Persistent collectives may start in any order, so each numbers its starts by itself. */
static void post_persistent(struct mg_active *active, MPI_Request handle)
{
    MG_TABLES_LOCKED;
    struct mg_comm_state *comm = &mg_comm_unknown;
    struct mg_op op = *active->op;

    if (active->comm->id) {
        struct mg_comm description =
            mg_comm_inherit(active->comm, MG_COMM_PERSISTENT, &active->frame);

        comm = mg_comm_add(&description);
    }
    op.kind = (uint8_t)(comm->id ? active->kind : MG_OP_OTHER);
    mg_request_post_persistent(handle, &op, comm, NULL, 0);
    mg_comm_release(comm);
}

void mg_collective_post(struct mg_active *active, MPI_Request handle)
{
    if (active->frame.call & MG_FORM_PERSISTENT) {
        post_persistent(active, handle);
        return;
    }
    active->op->kind = (uint8_t)active->kind;
    if (mg_backend_is_strict)
        mg_request_post_locking(handle, active->op, active->comm, NULL, 0, 0);
    else
        mg_request_slot_post(handle, active->op, active->comm, NULL, 0, 0);
}

/* Collectives on a window or file. The _end call of a split collective is recorded as waiting in
   its _begin call. */
void mg_handle_collective_before(struct mg_active *active, struct mg_arguments *given)
{
    struct mg_comm_state *comm =
        mg_comm_lookup(given->win ? MG_WORD(given->win) : MG_WORD(given->file));

    if (given->mode != MG_MODE_END) {
        mg_collective_enter(active, comm, MG_OP_COLL_LOOSE, MG_PEER_NONE);
        comm->split_call = given->mode == MG_MODE_BEGIN && comm->id ? (uint16_t)given->call : 0;
        return;
    }
    struct mg_op *op =
        mg_active_prepare(active, given, comm->split_call ? MG_OP_COLL_LOOSE : MG_OP_OTHER);

    active->comm = comm;
    op->comm_id = comm->id;
    op->flags = MG_OP_UNSIZED;
    if (comm->split_call) {
        op->call = comm->split_call;
        op->seq = comm->seq;
    }
    mg_recorder_enter(active->recorder);
}

void mg_handle_collective_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (result != MPI_SUCCESS)
        mg_collective_failed(active->comm);
    else if (given->request)
        mg_collective_post(active, *given->request);
}
