/* The handlers of collectives. Application thread; inlined into the wrappers, where the mode is a
   constant. They read only the arguments that are significant on this rank. */
#ifndef MG_INTERPOSE_COLLECTIVES_H
#define MG_INTERPOSE_COLLECTIVES_H

#include "interpose/digest.h"
#include "interpose/point_to_point.h"

/* The arguments of a collective that say what is exchanged; see struct mg_arguments. */
struct mg_pattern {
    unsigned call;
    enum mg_mode mode;
    MPI_Comm comm;
    MPI_Op op;
    int root;
    const void *sendbuf, *recvbuf, *sendcounts, *recvcounts;
    MPI_Count count, sendcount, recvcount;
    MPI_Datatype datatype, sendtype, recvtype;
    const MPI_Datatype *sendtypes, *recvtypes;
};

/* One rank's part in a collective. */
struct mg_part {
    enum mg_op_kind kind;
    struct mg_amount share;
    struct mg_agreement agreement;
};

struct mg_part mg_collective_part(struct mg_comm_state *comm, const struct mg_pattern *given);

/* Records a collective as in progress, and leaves its plan in `plan` if that is not null. */
void mg_collective_record(struct mg_active *active, const struct mg_pattern *given,
                          struct mg_plan *plan);

/* Follows the request of a non-blocking or persistent collective. */
void mg_collective_post(struct mg_active *active, MPI_Request handle);

/* A failed collective may not have taken its turn, so later numbers may differ between members. */
MG_COLD void mg_collective_failed(struct mg_comm_state *comm);

/* Records a collective that carries no data of the program's. `root` may be MG_PEER_NONE. */
void mg_collective_enter(struct mg_active *active, struct mg_comm_state *comm, enum mg_op_kind kind,
                         int32_t root);

/* Whether one count and type say all, on every rank, so that a plan can stand for the call. */
MG_INLINE bool mg_collective_is_uniform(const struct mg_arguments *given)
{
    enum mg_mode mode = given->mode;

    if (mode == MG_MODE_ALLGATHER)
        return given->sendcount == given->recvcount && given->sendtype == given->recvtype;
    return mode == MG_MODE_BARRIER || mode == MG_MODE_ALLREDUCE || mode == MG_MODE_BCAST ||
           mode == MG_MODE_REDUCE || mode == MG_MODE_SCAN;
}

MG_INLINE void mg_collective_before(struct mg_active *active, struct mg_arguments *given)
{
    struct mg_recorder *recorder = active->recorder;
    struct mg_plan *plan = NULL;

    active->plan = NULL;
    if (mg_collective_is_uniform(given)) {
        bool two_sided = given->mode == MG_MODE_ALLGATHER;
        struct mg_plan_key key = { active->frame.site,
                                   MG_WORD(given->comm),
                                   MG_WORD(two_sided ? given->recvtype : given->datatype),
                                   two_sided ? given->recvcount : given->count,
                                   MG_WORD(given->op),
                                   given->root,
                                   given->call };

        active->plan = plan = mg_plan_slot(recorder->plans, key);
        if (mg_plan_fits(plan, key)) {
            active->comm = plan->route.comm;
            active->kind = plan->kind;
            active->op = mg_recorder_follow(recorder, true, plan);
            active->op->seq = mg_digest_add(plan, NULL);
            mg_recorder_enter(recorder);
            return;
        }
        mg_plan_begin(plan, key);
    }
    const struct mg_pattern pattern = { given->call,      given->mode,       given->comm,
                                        given->op,        given->root,       given->sendbuf,
                                        given->recvbuf,   given->sendcounts, given->recvcounts,
                                        given->count,     given->sendcount,  given->recvcount,
                                        given->datatype,  given->sendtype,   given->recvtype,
                                        given->sendtypes, given->recvtypes };
    mg_collective_record(active, &pattern, plan);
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
