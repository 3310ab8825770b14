/* Who holds the window lock that a call needs. Monitor or offline.

   MPI may take a lock as late as the first flush, or never if the epoch stays empty. So an open
   epoch makes its rank a suspect, and only one that has been flushed surely holds the lock. */
#include "hang_detect/graph/needs.h"

#include "base/bisect.h"

#include <stdlib.h>

/* Past this many holders, the rest are left out and nothing is proven. */
enum { MOST_HOLDERS = 32 };

struct epoch {
    const struct mg_op *op;
    const struct mg_rank *rank;
};

/* The open epochs of the job, except those that still wait for their lock, in the order of
   `compare`. */
struct mg_epochs {
    MG_LIST(struct epoch) all;
};

static bool is_exclusive(const struct mg_op *op)
{
    return op->flags & MG_OP_EXCLUSIVE;
}

static bool share_a_target(const struct mg_op *a, const struct mg_op *b)
{
    return a->comm_id == b->comm_id &&
           (a->peer == b->peer || a->peer == MG_PEER_ANY || b->peer == MG_PEER_ANY);
}

static bool is_queueing(const struct mg_rank *rank, const struct mg_op *epoch)
{
    MG_EACH (thread, rank->threads)
        if (thread->activity == MG_ACTIVITY_IN_CALL && thread->call.kind == MG_OP_LOCK &&
            share_a_target(&thread->call, epoch))
            return !(epoch->flags & MG_OP_ACQUIRED);
    return false;
}

static int compare(const void *a, const void *b)
{
    const struct mg_op *x = ((const struct epoch *)a)->op, *y = ((const struct epoch *)b)->op;

    if (x->comm_id != y->comm_id)
        return x->comm_id < y->comm_id ? -1 : 1;
    if (is_exclusive(x) != is_exclusive(y))
        return is_exclusive(x) ? 1 : -1;
    return (x->peer > y->peer) - (x->peer < y->peer);
}

static const struct mg_epochs *epochs_of(struct mg_analysis *analysis)
{
    if (analysis->epochs)
        return analysis->epochs;
    struct mg_epochs *epochs = analysis->epochs = MG_NEW(&analysis->arena, struct mg_epochs, 1);

    MG_EACH (rank, analysis->job->ranks)
        MG_EACH (request, rank->requests)
            if (request->op.kind == MG_OP_LOCK && !is_queueing(rank, &request->op))
                *MG_PUSH(&analysis->arena, epochs->all) = (struct epoch){ &request->op, rank };
    if (epochs->all.count)
        qsort(epochs->all.items, epochs->all.count, sizeof(struct epoch), compare);
    return epochs;
}

static size_t first_from(const struct mg_epochs *epochs, const struct mg_op *key)
{
    return MG_BISECT(i, epochs->all.count,
                     compare(&epochs->all.items[i], &(struct epoch){ .op = key }) < 0);
}

/* Adds the holders of epochs of one type whose targets lie between the two given. */
static void add_holders(struct mg_analysis *analysis, const struct mg_rank *rank,
                        struct mg_need need, unsigned type, const int32_t targets[2],
                        struct mg_needs *needs)
{
    const struct mg_epochs *epochs = epochs_of(analysis);
    struct mg_op key = { .comm_id = need.op->comm_id, .peer = targets[0], .flags = (uint16_t)type };
    size_t first = first_from(epochs, &key);

    key.peer = targets[1];
    need.unmatched = true;
    for (size_t i = first; i < epochs->all.count; i++) {
        const struct epoch *epoch = &epochs->all.items[i];
        if (compare(epoch, &(struct epoch){ .op = &key }) > 0)
            return;
        bool is_last = i - first == MOST_HOLDERS;
        bool surely = (epoch->op->flags & MG_OP_ACQUIRED) && !is_last;
        need.held = epoch->op;
        if (epoch->rank != rank || is_last)
            mg_needs_add_rank(analysis, needs, need, surely ? MG_NEED_LIKELY : MG_NEED_UNSURE,
                              epoch->rank);
        if (is_last)
            return;
    }
}

static void add_conflicts(struct mg_analysis *analysis, const struct mg_rank *rank,
                          struct mg_need need, bool exclusive, struct mg_needs *needs)
{
    const int32_t target[2] = { need.op->peer, need.op->peer };
    const int32_t everyone[2] = { 0, INT32_MAX }, lock_all[2] = { MG_PEER_ANY, MG_PEER_ANY };

    add_holders(analysis, rank, need, MG_OP_EXCLUSIVE,
                need.op->peer == MG_PEER_ANY ? everyone : target, needs);
    if (exclusive && need.op->peer != MG_PEER_ANY) {
        add_holders(analysis, rank, need, 0, target, needs);
        add_holders(analysis, rank, need, 0, lock_all, needs);
    }
}

void mg_needs_of_lock(struct mg_analysis *analysis, const struct mg_rank *rank, struct mg_need need,
                      struct mg_needs *needs)
{
    bool exclusive = is_exclusive(need.op), acquired = need.op->flags & MG_OP_ACQUIRED;
    size_t first = needs->all.count;

    MG_EACH (own, rank->requests) {
        if (own->op.kind == MG_OP_LOCK && share_a_target(&own->op, need.op)) {
            exclusive |= is_exclusive(&own->op);
            acquired |= (own->op.flags & MG_OP_ACQUIRED) != 0;
        }
    }
    if (!acquired)
        add_conflicts(analysis, rank, need, exclusive, needs);

    /* Without hardware support, the target's library has to serve the request. */
    struct mg_comm_group *group = &need.comm->groups[0];
    const struct mg_rank *target =
        mg_analysis_rank(analysis, mg_comms_world_rank(group, need.op->peer));
    if (need.op->peer != MG_PEER_ANY && (!target || !mg_analysis_is_in_mpi(analysis, target)))
        mg_needs_add_rank(analysis, needs, need, MG_NEED_UNSURE, target);
    else if (needs->all.count == first)
        mg_needs_add(analysis, needs, need, MG_NEED_UNSURE, MG_WHOM_UNRECORDED);
}
