/* The handlers of collectives. Application thread; inlined into the wrappers, where the mode is a
   constant. They read only the arguments that are significant on this rank. */
#ifndef MG_INTERPOSE_COLLECTIVES_H
#define MG_INTERPOSE_COLLECTIVES_H

#include "interpose/digest.h"
#include "interpose/point_to_point.h"
#include "record/predefined.h"

/* One rank's part in a collective. */
struct mg_part {
    enum mg_op_kind kind;
    struct mg_amount share;
    struct mg_agreement agreement;
};

unsigned mg_reduction_identify(MPI_Op op);

/* For the gathers, scatters and all-to-alls, the neighbourhood forms, and all on
 * intercommunicators. */
struct mg_part mg_collective_exchange(struct mg_comm_state *comm, struct mg_arguments given);

/* Follows the request of a non-blocking or persistent collective. */
void mg_collective_post(struct mg_active *active, MPI_Request handle);

/* A failed collective may not have taken its turn, so later numbers may differ between members. */
MG_COLD void mg_collective_failed(struct mg_comm_state *comm);

/* Records a collective that carries no data of the program's. `root` may be MG_PEER_NONE. */
void mg_collective_enter(struct mg_active *active, struct mg_comm_state *comm, enum mg_op_kind kind,
                         int32_t root);

/* A part in which every member passes the same count and type. With no data, MPI need not wait. */
MG_INLINE struct mg_part mg_collective_uniform(enum mg_op_kind kind, struct mg_amount share)
{
    return (
        struct mg_part){ share.bytes ? kind : MG_OP_COLL_LOOSE,
                         share,
                         { .size = share.bytes, .type = share.signature, .flags = share.flags } };
}

MG_INLINE bool mg_collective_is_rooted(enum mg_mode mode)
{
    return mode == MG_MODE_BCAST || mode == MG_MODE_REDUCE || mode == MG_MODE_GATHER ||
           mode == MG_MODE_GATHERV || mode == MG_MODE_SCATTER || mode == MG_MODE_SCATTERV;
}

MG_INLINE bool mg_collective_reduces(enum mg_mode mode)
{
    return mode == MG_MODE_ALLREDUCE || mode == MG_MODE_REDUCE || mode == MG_MODE_SCAN ||
           mode == MG_MODE_REDUCE_SCATTER;
}

MG_INLINE struct mg_part mg_collective_part(struct mg_comm_state *comm,
                                            const struct mg_arguments *given)
{
    if (given->mode == MG_MODE_BARRIER)
        return (struct mg_part){ .kind = MG_OP_COLL_ALL };
    if (MG_UNLIKELY(comm->remote_size))
        return mg_collective_exchange(comm, *given);
    switch (given->mode) {
    case MG_MODE_ALLREDUCE:
        return mg_collective_uniform(MG_OP_COLL_ALL,
                                     mg_type_measure(given->count, given->datatype));
    case MG_MODE_BCAST:
        return mg_collective_uniform(MG_OP_COLL_FROM_ROOT,
                                     mg_type_measure(given->count, given->datatype));
    case MG_MODE_REDUCE:
        return mg_collective_uniform(MG_OP_COLL_TO_ROOT,
                                     mg_type_measure(given->count, given->datatype));
    case MG_MODE_SCAN:
        return mg_collective_uniform(MG_OP_COLL_LOOSE,
                                     mg_type_measure(given->count, given->datatype));
    default:
        return mg_collective_exchange(comm, *given);
    }
}

MG_INLINE void mg_collective_before(struct mg_active *active, struct mg_arguments *given)
{
    struct mg_comm_state *comm = active->comm = mg_comm_lookup(MG_WORD(given->comm));

    if (MG_UNLIKELY(!comm->id)) {
        active->kind = MG_OP_OTHER;
        mg_active_enter_plainly(active, given);
        return;
    }
    struct mg_part part = mg_collective_part(comm, given);

    /* Posting one waits for nobody, but MPI may hold a persistent one's members at its creation. */
    enum mg_op_kind kind = given->call & MG_FORM_NONBLOCKING  ? MG_OP_OTHER
                           : given->call & MG_FORM_PERSISTENT ? MG_OP_COLL_LOOSE
                                                              : part.kind;
    struct mg_op *op = active->op =
        mg_recorder_prepare(active->recorder, true, active->frame.site, given->call, kind);
    unsigned reduction = MG_REDUCTION_NONE;
    int32_t root = MG_PEER_NONE;

    active->kind = part.kind;
    if (mg_collective_is_rooted(given->mode))
        root = given->root >= 0          ? given->root
               : given->root == MPI_ROOT ? MG_PEER_ROOT
                                         : MG_PEER_NONE;
    if (mg_collective_reduces(given->mode) &&
        (!comm->remote_size || given->mode != MG_MODE_REDUCE || root != MG_PEER_NONE))
        reduction = given->op == MPI_SUM ? MG_REDUCTION_SUM : mg_reduction_identify(given->op);
    if (MG_LIKELY(!comm->remote_size))
        part.agreement.operation = (uint64_t)(uint32_t)root << 8 | reduction;
    mg_op_set_amount(op, part.share);
    op->peer = root;
    op->reduction = (uint8_t)reduction;
    mg_digest_add(comm, op, &part.agreement);
    mg_recorder_enter(active->recorder);
}

MG_INLINE void mg_collective_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (MG_UNLIKELY(result != MPI_SUCCESS))
        mg_collective_failed(active->comm);
    else if (mg_call_only_posts(given->call))
        mg_collective_post(active, *given->request);
}

#endif
