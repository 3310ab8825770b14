/* The handlers of collectives. Application thread; inlined into the wrappers, where the mode is a
   constant. They read only the arguments that are significant on this rank. */
#pragma once

#include "interpose/handlers/failures.h"
#include "interpose/handlers/point_to_point.h"
#include "interpose/objects/digest.h"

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
struct mg_collective_share {
    enum mg_op_kind kind;
    struct mg_amount share;
    struct mg_agreement agreement;
};

struct mg_collective_share mg_collective_part(struct mg_comm_state *comm,
                                              const struct mg_pattern *given);

/* Records a collective as in progress. It gets a cache entry unless `fingerprint` is 0. */
void mg_collective_record(struct mg_active *active, const struct mg_pattern *given,
                          uint64_t fingerprint);

/* An enum mg_reduction. */
unsigned mg_collective_reduction(MPI_Op op);

/* Follows the request of a non-blocking or persistent collective. */
void mg_collective_post(struct mg_active *active, MPI_Request handle);

/* MPI may not have counted a failed collective, so later sequence numbers may differ between
   members. */
MG_COLD void mg_collective_failed(struct mg_comm_state *comm);

/* Records a collective that carries no data of the program's. `root` may be MG_PEER_NONE. */
void mg_collective_enter(struct mg_active *active, struct mg_comm_state *comm, enum mg_op_kind kind,
                         int32_t root);

/* Whether one count and one type describe the call on every rank, so that it can be cached. */
MG_INLINE bool mg_collective_is_uniform(const struct mg_arguments *given)
{
    enum mg_mode mode = given->mode;

    if (mode == MG_MODE_ALLGATHER)
        return (given->sendcount == given->recvcount && given->sendtype == given->recvtype) ||
               given->sendbuf == MPI_IN_PLACE;
    return mode == MG_MODE_BARRIER || mode == MG_MODE_ALLREDUCE || mode == MG_MODE_BCAST ||
           mode == MG_MODE_REDUCE || mode == MG_MODE_SCAN;
}

/* Records the collective of a cache entry as in progress. See mg_digest_add for `balances`. */
MG_INLINE void mg_collective_follow(struct mg_active *active, struct mg_cache_entry *cached,
                                    const struct mg_agreement *balances)
{
    active->comm = cached->comm;
    active->kind = cached->kind;
    active->cached = cached;
    active->size_balance = balances ? balances->size_balance : 0;
    active->type_balance = balances ? balances->type_balance : 0;
    active->op = mg_recorder_follow(active->recorder, true, cached);
    active->op->seq = mg_digest_add(cached, balances);
    mg_recorder_add_step(active->recorder->trail, &cached->step);
    mg_recorder_enter(active->recorder);
}

MG_INLINE void mg_collective_before(struct mg_active *active, struct mg_arguments *given)
{
    uint64_t fingerprint = 0;

    if (mg_collective_is_uniform(given)) {
        bool is_two_sided = given->mode == MG_MODE_ALLGATHER;
        MPI_Datatype datatype = is_two_sided ? given->recvtype : given->datatype;

        fingerprint = mg_cache_fingerprint(given->call, active->frame.path,
                                           MG_CACHE_WORD(given->comm), MG_CACHE_WORD(datatype),
                                           MG_CACHE_WORD(given->root), MG_CACHE_WORD(given->op));
        struct mg_cache_entry *cached = mg_cache_find_sized(
            &active->recorder->cache, fingerprint, is_two_sided ? given->recvcount : given->count);

        if (MG_LIKELY(cached)) {
            mg_collective_follow(active, cached, NULL);
            return;
        }
    }
    const struct mg_pattern pattern = { given->call,      given->mode,       given->comm,
                                        given->op,        given->root,       given->sendbuf,
                                        given->recvbuf,   given->sendcounts, given->recvcounts,
                                        given->count,     given->sendcount,  given->recvcount,
                                        given->datatype,  given->sendtype,   given->recvtype,
                                        given->sendtypes, given->recvtypes };
    mg_collective_record(active, &pattern, fingerprint);
}

MG_INLINE void mg_collective_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (MG_UNLIKELY(result != MPI_SUCCESS))
        mg_collective_correct(
            &(struct mg_counted){
                active->comm, active->frame.duties & MG_FRAME_INTERRUPTED ? NULL : active->cached,
                active->op, active->size_balance, active->type_balance },
            result);
    else if (mg_call_only_posts(given->call))
        mg_collective_post(active, *given->request);
}
