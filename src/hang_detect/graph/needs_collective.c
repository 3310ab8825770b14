/* What a collective needs. Monitor or offline.

   A member is missing only if it has not entered the call; one that is ahead is innocent. */
#include "calls/calls.h"
#include "calls/predefined.h"
#include "hang_detect/graph/needs.h"
#include "hang_detect/matching/disagreement.h"

/* Beyond this a neighbourhood is treated as the whole communicator, which needs no edge for each
   pair of ranks. */
enum { MOST_NEIGHBOURS = 128 };

/* Adds the need on the members of a group that are behind; false if none is known to be. */
static bool add_behind(struct mg_analysis *analysis, struct mg_need need,
                       struct mg_comm_group *group, enum mg_certainty certainty,
                       struct mg_needs *needs)
{
    need.membership = mg_comms_membership(analysis, need.comm, group);
    if (!mg_comms_behind(need.membership, need.op->seq))
        return false;
    mg_needs_add(analysis, needs, need, certainty,
                 certainty == MG_NEED_SURE ? MG_WHOM_ALL_BEHIND : MG_WHOM_ANY_BEHIND);
    return true;
}

static bool needs_every_peer(const struct mg_rank *rank, const struct mg_need *need)
{
    const struct mg_op *op = need->op;

    if (op->kind != MG_OP_COLL_TO_ROOT)
        return op->kind == MG_OP_COLL_ALL;
    if (mg_comms_is_inter(need->comm))
        return op->peer == MG_PEER_ROOT;
    const struct mg_comm *own = mg_rank_comm(rank, op->comm_id);
    return own && own->comm_rank == op->peer;
}

static bool add_sure(struct mg_analysis *analysis, const struct mg_rank *rank, struct mg_need need,
                     struct mg_needs *needs)
{
    struct mg_comm_group *peers = mg_comms_peers(need.comm, rank);
    uint64_t entered;

    if (!peers)
        return false;
    if (needs_every_peer(rank, &need))
        return add_behind(analysis, need, peers, MG_NEED_SURE, needs);
    if (need.op->kind != MG_OP_COLL_FROM_ROOT)
        return false;
    const struct mg_rank *root =
        mg_analysis_rank(analysis, mg_comms_world_rank(peers, need.op->peer));
    if (!mg_comms_entered(need.comm, root, &entered) || entered >= need.op->seq)
        return false;
    mg_needs_add_rank(analysis, needs, need, MG_NEED_SURE, root);
    return true;
}

static int group_count(const struct mg_job_comm *comm)
{
    return mg_comms_is_inter(comm) ? 2 : 1;
}

/* The need is unsure while a member still makes progress: its arrival may be about to end the
   call. */
static enum mg_certainty loose_certainty(struct mg_analysis *analysis, struct mg_job_comm *comm)
{
    for (int i = 0; i < group_count(comm); i++)
        if (!mg_comms_membership(analysis, comm, &comm->groups[i])->all_steady)
            return MG_NEED_UNSURE;
    return MG_NEED_LIKELY;
}

/* Whether the call ends quickly once all members have entered it. */
static bool is_quick(const struct mg_need *need)
{
    const struct mg_op *op = need->op;

    if (need->comm->sample->kind == MG_COMM_FILE || need->comm->sample->kind == MG_COMM_WINDOW ||
        op->reduction == MG_REDUCTION_USER)
        return false;
    if (op->flags & MG_OP_UNSIZED)
        return mg_call_traits(op->call)->mode == MG_MODE_BARRIER;
    return op->bytes <= MG_QUICK_TRANSFER_BYTES;
}

static void add_in_progress(struct mg_analysis *analysis, struct mg_need need,
                            struct mg_needs *needs)
{
    for (int i = 0; i < group_count(need.comm); i++) {
        need.membership = mg_comms_membership(analysis, need.comm, &need.comm->groups[i]);
        bool done = is_quick(&need) && need.membership->all_steady && need.membership->all_in_mpi;
        mg_needs_add(analysis, needs, need, done ? MG_NEED_MET : MG_NEED_IN_PROGRESS,
                     MG_WHOM_ABSENT);
    }
}

/* MPI may route the data through any member, so any that is behind may hold the call up. */
static void add_loose(struct mg_analysis *analysis, struct mg_need need, struct mg_needs *needs)
{
    enum mg_certainty certainty = loose_certainty(analysis, need.comm);
    bool somebody_is_behind = false;

    for (int i = 0; i < group_count(need.comm); i++)
        somebody_is_behind |= add_behind(analysis, need, &need.comm->groups[i], certainty, needs);
    if (!somebody_is_behind)
        add_in_progress(analysis, need, needs);
}

static bool has_few_neighbours(const struct mg_rank *rank, struct mg_runs runs)
{
    int64_t count = 0;

    if (!runs.count || runs.start > rank->runs.count || runs.count > rank->runs.count - runs.start)
        return false;
    for (uint32_t i = 0; i < runs.count; i++)
        if (rank->runs.items[runs.start + i].count > 0)
            count += rank->runs.items[runs.start + i].count;
    return count <= MOST_NEIGHBOURS;
}

/* Returns whether the neighbour is behind. */
static bool add_neighbour(struct mg_analysis *analysis, struct mg_need need, int32_t comm_rank,
                          struct mg_needs *needs)
{
    const struct mg_rank *neighbour =
        mg_analysis_rank(analysis, mg_comms_world_rank(&need.comm->groups[0], comm_rank));
    uint64_t entered;

    if (!mg_comms_entered(need.comm, neighbour, &entered)) {
        mg_needs_add_rank(analysis, needs, need, MG_NEED_UNSURE, NULL);
        return false;
    }
    if (entered < need.op->seq)
        mg_needs_add_rank(analysis, needs, need, MG_NEED_LIKELY, neighbour);
    else if (!mg_analysis_is_steady(analysis, neighbour))
        mg_needs_add(analysis, needs, need, MG_NEED_IN_PROGRESS, MG_WHOM_NOBODY);
    return entered < need.op->seq;
}

static void add_neighbours(struct mg_analysis *analysis, const struct mg_rank *rank,
                           struct mg_need need, struct mg_needs *needs)
{
    const struct mg_comm *own = mg_rank_comm(rank, need.op->comm_id);
    bool somebody_is_behind = false;

    if (!own || !has_few_neighbours(rank, own->neighbours)) {
        add_loose(analysis, need, needs);
        return;
    }
    for (uint32_t i = 0; i < own->neighbours.count; i++) {
        struct mg_run run = rank->runs.items[own->neighbours.start + i];
        for (int64_t step = 0; step < run.count; step++) {
            int64_t comm_rank = run.first + step * run.stride;
            if (comm_rank >= 0 && comm_rank < own->size)
                somebody_is_behind |= add_neighbour(analysis, need, (int32_t)comm_rank, needs);
        }
    }
    if (!somebody_is_behind)
        add_in_progress(analysis, need, needs);
}

static struct mg_side *side_of(struct mg_disagreement *misalignment, const struct mg_rank *rank)
{
    for (size_t i = 0; i < misalignment->side_count; i++)
        if (mg_rankset_has(&misalignment->sides[i].ranks, rank->world_rank))
            return &misalignment->sides[i];
    return NULL;
}

/* After members have made different calls, MPI may match a call with one of another sequence
   number, and the job may even continue. Only the first calls that differ have a sure need. */
static void add_after_misalignment(struct mg_analysis *analysis, const struct mg_rank *rank,
                                   struct mg_need need, struct mg_needs *needs)
{
    struct mg_disagreement *misalignment = need.comm->misalignment;
    bool is_first = need.op->seq == misalignment->seq;

    need.side = is_first ? side_of(misalignment, rank) : NULL;
    if (need.side && need.op->kind == MG_OP_COLL_ALL && !mg_comms_is_inter(need.comm)) {
        mg_needs_add(analysis, needs, need, MG_NEED_SURE, MG_WHOM_DISAGREEING);
        return;
    }
    bool may_be_slow = !is_first && (need.op->bytes > MG_QUICK_TRANSFER_BYTES ||
                                     need.comm->sample->kind == MG_COMM_FILE);
    mg_needs_add(analysis, needs, need,
                 may_be_slow ? MG_NEED_UNSURE : loose_certainty(analysis, need.comm),
                 MG_WHOM_MISALIGNED);
}

void mg_needs_of_collective(struct mg_analysis *analysis, const struct mg_rank *rank,
                            struct mg_need need, struct mg_needs *needs)
{
    const struct mg_disagreement *misalignment = mg_disagreement_misalignment(analysis, need.comm);
    size_t first = needs->all.count;

    if (misalignment && need.op->seq >= misalignment->seq)
        add_after_misalignment(analysis, rank, need, needs);
    else if (need.op->kind == MG_OP_COLL_NEIGHBOURS)
        add_neighbours(analysis, rank, need, needs);
    else if (!add_sure(analysis, rank, need, needs))
        add_loose(analysis, need, needs);

    for (size_t i = first; i < needs->all.count; i++)
        if ((need.comm->flags & MG_COMM_UNSURE_ID) &&
            needs->all.items[i].certainty < MG_NEED_UNSURE)
            needs->all.items[i].certainty = MG_NEED_UNSURE;
}
