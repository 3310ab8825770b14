/* Turns the threads' needs into the wait graph. Monitor or offline. */
#include "hang_detect/graph/wait_graph.h"

#include "hang_detect/matching/disagreement.h"

static const uint32_t NO_NODE = UINT32_MAX;

/* The usual number, not counting one edge for each request. */
enum { EDGES_OF_A_THREAD = 6 };

struct mg_waiter mg_wait_graph_who(const struct mg_wait_graph *waits, uint32_t node)
{
    const struct mg_job *job = waits->analysis->job;

    if (node < job->ranks.count)
        return (struct mg_waiter){ &job->ranks.items[node], NULL };
    if (node >= waits->first_set)
        return (struct mg_waiter){ NULL, NULL };
    uint32_t index = waits->thread_rank[node - job->ranks.count];
    const struct mg_rank *rank = &job->ranks.items[index];
    return (struct mg_waiter){ rank, &rank->threads.items[node - waits->first_thread[index]] };
}

bool mg_wait_graph_is_held(const struct mg_rank *rank)
{
    if (!mg_analysis_is_concurrent(rank))
        return true;
    MG_EACH (thread, rank->threads)
        if (thread->hold <= MG_HOLD_NONE ||
            (thread->hold == MG_HOLD_IN_CALL) != (thread->activity == MG_ACTIVITY_IN_CALL))
            return false;
    return true;
}

static void link_rank(struct mg_wait_graph *waits, uint32_t parent, const struct mg_rank *rank)
{
    mg_graph_link(&waits->graph, parent, mg_analysis_index(waits->analysis, rank));
}

static uint32_t any_member_node(struct mg_wait_graph *waits, struct mg_membership *membership)
{
    if (membership->any_member_node)
        return membership->any_member_node;
    uint32_t node = membership->any_member_node = mg_graph_add(&waits->graph, MG_NODE_ANY);

    MG_EACH (member, membership->members)
        link_rank(waits, node, member->rank);
    if (membership->has_unknown)
        mg_graph_link(&waits->graph, node, waits->unknown);
    return node;
}

/* Returns a node for each possible count of members that are behind. A member that has not entered
   one collective has not entered the later ones either. So each node links only the members at one
   sequence number, and the previous node. */
static uint32_t *chain_members(struct mg_wait_graph *waits, const struct mg_need *need)
{
    const struct mg_membership *membership = need->membership;
    bool all = need->whom == MG_WHOM_ALL_BEHIND;
    bool may_be_freed = all && (need->comm->flags & MG_COMM_FREED);
    const struct mg_member *members = membership->members.items;
    uint32_t *nodes = MG_NEW(&waits->analysis->arena, uint32_t, membership->members.count + 1);
    uint32_t node = NO_NODE;

    for (size_t i = 0; i < membership->members.count; i++) {
        if (i == 0 || members[i].entered != members[i - 1].entered) {
            uint32_t before = node;
            node = mg_graph_add(&waits->graph, all ? 0 : MG_NODE_ANY);
            if (before != NO_NODE)
                mg_graph_link(&waits->graph, node, before);
        }
        link_rank(waits, node, members[i].rank);
        if (may_be_freed && mg_comms_has_freed(waits->analysis, members[i].rank, need->op->comm_id))
            mg_graph_link(&waits->graph, node, waits->everybody);
        nodes[i + 1] = node;
    }
    return nodes;
}

static uint32_t behind_node(struct mg_wait_graph *waits, const struct mg_need *need)
{
    bool all = need->whom == MG_WHOM_ALL_BEHIND;
    uint32_t **nodes =
        all ? &need->membership->all_behind_nodes : &need->membership->any_behind_nodes;

    if (!*nodes)
        *nodes = chain_members(waits, need);
    return (*nodes)[mg_comms_behind(need->membership, need->op->seq)];
}

/* The member has entered a collective on `comm`, and the others may need more of it. */
static bool is_absent(const struct mg_analysis *analysis, const struct mg_rank *rank,
                      uint64_t comm_id)
{
    if (!mg_analysis_is_running(analysis, rank))
        return !mg_analysis_has_finished(rank);
    MG_EACH (thread, rank->threads)
        if (thread->second.kind == MG_OP_OTHER && thread->call.comm_id == comm_id)
            return true;
    if (mg_analysis_is_in_mpi(analysis, rank))
        return false;
    MG_EACH (request, rank->requests)
        if (request->op.comm_id == comm_id && mg_op_is_collective(request->op.kind) &&
            !(request->op.flags & MG_OP_COMPLETE))
            return true;
    return false;
}

static uint32_t absent_node(struct mg_wait_graph *waits, const struct mg_need *need)
{
    struct mg_membership *membership = need->membership;

    if (membership->absent_node)
        return membership->absent_node;
    membership->absent_node = membership->has_unknown ? waits->unknown : NO_NODE;
    uint32_t node = NO_NODE;
    MG_EACH (member, membership->members) {
        if (!is_absent(waits->analysis, member->rank, need->op->comm_id))
            continue;
        if (node == NO_NODE)
            node = membership->absent_node = mg_graph_add(&waits->graph, MG_NODE_FREE);
        link_rank(waits, node, member->rank);
    }
    return membership->absent_node;
}

/* While one thread is in a collective, no other may start one on that communicator. So even under
   MPI_THREAD_MULTIPLE the member can do nothing there before that thread does. */
static void link_member(struct mg_wait_graph *waits, uint32_t parent, const struct mg_rank *rank,
                        uint64_t comm_id)
{
    MG_EACH (thread, rank->threads) {
        if (mg_analysis_is_waiting(waits->analysis, rank, thread) &&
            mg_analysis_blocks_on_call(thread) && mg_op_is_collective(thread->call.kind) &&
            thread->call.comm_id == comm_id) {
            mg_graph_link(&waits->graph, parent, mg_wait_graph_thread(waits, rank, thread));
            return;
        }
    }
    link_rank(waits, parent, rank);
}

static uint32_t disagreeing_node(struct mg_wait_graph *waits, const struct mg_need *need)
{
    if (need->side->disagreeing_node)
        return need->side->disagreeing_node;
    uint32_t node = need->side->disagreeing_node = mg_graph_add(&waits->graph, 0);

    MG_EACH (holder, need->comm->holders) {
        int32_t world_rank = holder->rank->world_rank;
        if (mg_rankset_has(&need->comm->misalignment->all, world_rank) &&
            !mg_rankset_has(&need->side->ranks, world_rank))
            link_member(waits, node, holder->rank, need->op->comm_id);
    }
    return node;
}

static uint32_t misaligned_node(struct mg_wait_graph *waits, struct mg_job_comm *comm)
{
    if (comm->misaligned_node)
        return comm->misaligned_node;
    uint32_t node = comm->misaligned_node = mg_graph_add(&waits->graph, MG_NODE_ANY);

    for (int i = 0; i < 2; i++) {
        const struct mg_membership *membership =
            mg_comms_membership(waits->analysis, comm, &comm->groups[i]);
        MG_EACH (member, membership->members)
            link_member(waits, node, member->rank, comm->sample->id);
    }
    return node;
}

static uint32_t node_of(struct mg_wait_graph *waits, const struct mg_need *need)
{
    switch (need->whom) {
    case MG_WHOM_UNKNOWN:
        return waits->unknown;
    case MG_WHOM_RANK:
        return mg_analysis_index(waits->analysis, need->rank);
    case MG_WHOM_ANY_MEMBER:
        return any_member_node(waits, need->membership);
    case MG_WHOM_ALL_BEHIND:
    case MG_WHOM_ANY_BEHIND:
        return behind_node(waits, need);
    case MG_WHOM_ABSENT:
        return absent_node(waits, need);
    case MG_WHOM_DISAGREEING:
        return disagreeing_node(waits, need);
    case MG_WHOM_MISALIGNED:
        return misaligned_node(waits, need->comm);
    case MG_WHOM_UNSTARTED:
        return waits->unstarted;
    case MG_WHOM_UNFINISHED:
        return waits->unfinished;
    default:
        return NO_NODE;
    }
}

/* Returns whether all that the thread waits for is a message from anybody. */
static bool add_thread(struct mg_wait_graph *waits, const struct mg_rank *rank,
                       const struct mg_thread *thread, struct mg_needs *needs)
{
    uint32_t node = mg_wait_graph_thread(waits, rank, thread), latest = NO_NODE;
    bool listens = true, requested = false;

    mg_needs_list(waits->analysis, rank, thread, needs);
    MG_EACH (need, needs->all) {
        uint32_t child = node_of(waits, need);
        if (child != NO_NODE && child != latest)
            mg_graph_link(&waits->graph, node, latest = child);
        listens &= need->whom == MG_WHOM_ANY_MEMBER;
        requested |= need->requested && !mg_op_is_collective(need->op->kind);
    }
    bool provable = needs->provable && mg_analysis_is_steady(waits->analysis, rank);
    waits->graph.flags.items[node] = (needs->any ? MG_NODE_ANY : 0) | (provable ? 0 : MG_NODE_FREE);
    if (requested && mg_analysis_is_concurrent(rank))
        waits->graph.flags.items[node] |= MG_NODE_CANCELLABLE;
    if (thread->call.kind != MG_OP_FINALIZE)
        mg_graph_link(&waits->graph, waits->everybody, node);
    return listens && needs->all.count;
}

static bool has_mpi_thread_outside(const struct mg_rank *rank)
{
    MG_EACH (thread, rank->threads)
        if (thread->activity == MG_ACTIVITY_OUTSIDE && thread->progress)
            return true;
    return false;
}

static void add_finished_rank(struct mg_wait_graph *waits, const struct mg_rank *rank)
{
    uint32_t node = mg_analysis_index(waits->analysis, rank);
    bool believed = mg_analysis_is_counted(rank) && (mg_analysis_is_steady(waits->analysis, rank) ||
                                                     rank->phase == MG_PHASE_FINALIZED);

    waits->graph.flags.items[node] = MG_NODE_NEVER | (believed ? 0 : MG_NODE_FREE);
    mg_graph_link(&waits->graph, node, waits->everybody);
}

static void add_rank(struct mg_wait_graph *waits, const struct mg_rank *rank,
                     struct mg_needs *needs)
{
    struct mg_analysis *analysis = waits->analysis;
    uint32_t node = mg_analysis_index(analysis, rank);
    bool finished = mg_analysis_has_finished(rank), blocked = false, finalizing = finished;
    bool held = mg_wait_graph_is_held(rank);

    /* A thread that only waits for a message from any source does not block its rank, if another
       MPI thread of the rank is busy outside MPI. */
    bool busy_elsewhere = !held && has_mpi_thread_outside(rank);
    MG_EACH (thread, rank->threads) {
        if (!mg_analysis_is_waiting(analysis, rank, thread))
            continue;
        bool listens = add_thread(waits, rank, thread, needs);
        if (!finished && !(listens && busy_elsewhere))
            mg_graph_link(&waits->graph, node, mg_wait_graph_thread(waits, rank, thread));
        blocked = true;
        finalizing |= thread->call.kind == MG_OP_FINALIZE;
    }
    if (finished)
        add_finished_rank(waits, rank);
    else if (blocked && held)
        waits->graph.flags.items[node] = MG_NODE_ANY;
    else if (blocked && rank->thread_level == MG_THREAD_MULTIPLE)
        waits->graph.flags.items[node] |= MG_NODE_OPEN;
    if (!finalizing)
        link_rank(waits, waits->unfinished, rank);
    if (rank->phase == MG_PHASE_BEFORE_INIT)
        link_rank(waits, waits->unstarted, rank);
}

static void add_nodes(struct mg_wait_graph *waits)
{
    struct mg_analysis *analysis = waits->analysis;
    struct mg_graph *graph = &waits->graph;
    size_t ranks = analysis->job->ranks.count, threads = 0, requests = 0;

    MG_EACH (rank, analysis->job->ranks) {
        mg_graph_add(graph, MG_NODE_ANY | MG_NODE_FREE);
        threads += rank->threads.count;
        requests += rank->requests.count;
    }
    mg_graph_reserve(graph, EDGES_OF_A_THREAD * threads + requests);
    waits->first_thread = MG_NEW(&analysis->arena, uint32_t, ranks + 1);
    waits->thread_rank = MG_NEW(&analysis->arena, uint32_t, threads);
    for (uint32_t index = 0; index < ranks; index++) {
        waits->first_thread[index] = (uint32_t)graph->flags.count;
        for (size_t i = 0; i < analysis->job->ranks.items[index].threads.count; i++)
            waits->thread_rank[mg_graph_add(graph, MG_NODE_FREE) - ranks] = index;
    }
    waits->first_set = waits->first_thread[ranks] = (uint32_t)graph->flags.count;
    waits->unknown = mg_graph_add(graph, MG_NODE_FREE);
    waits->unstarted = mg_graph_add(graph, MG_NODE_FREE);
    waits->unfinished = mg_graph_add(graph, MG_NODE_ANY | MG_NODE_FREE);
    waits->everybody = mg_graph_add(graph, MG_NODE_NEVER);
}

void mg_wait_graph_build(struct mg_analysis *analysis, struct mg_wait_graph *waits)
{
    struct mg_needs needs = { 0 };

    *waits = (struct mg_wait_graph){ .analysis = analysis, .graph.arena = &analysis->arena };
    add_nodes(waits);
    MG_EACH (rank, analysis->job->ranks)
        add_rank(waits, rank, &needs);
    if ((int64_t)analysis->job->ranks.count < analysis->job->world_size) {
        mg_graph_link(&waits->graph, waits->unstarted, waits->unknown);
        mg_graph_link(&waits->graph, waits->unfinished, waits->unknown);
    }
    mg_graph_freeze(&waits->graph);
}
