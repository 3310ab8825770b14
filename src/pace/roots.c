/* Follows the sampled waits to the ranks at which they end. Monitor or offline.

   A monitor sees only its own host, so it cannot follow a wait when it samples it. It notes whom
   the rank waited for. Here those notes form a graph. A rank that is waited for, but waits as much
   itself, only passes a delay on. So each rank's root is the rank with the least waiting that it
   can reach. What it waits beyond the root's own share is owed to the root; the rest is the cost of
   communication. */
#include "pace/roots.h"

#include "pace/timeline.h"

#include <math.h>

enum {
    GRADES = 1000,     /* shares are sorted into this many */
    NOTABLE_PART = 20, /* a site counts if it has 1/20 of the rank's waiting */
    CHANCE_DEVIATIONS = 3,
    MOST_GROUPS = 64, /* that are examined; the busiest roots come first */
};

/* Ranks whose shares of waiting differ by less are equally busy. */
#define EQUALLY_BUSY 0.15F

struct edge {
    uint32_t waiter, next; /* `next` leads to the same node; 0 ends the list */
};

/* The nodes are the ranks by index, and after them the communicators that have waiters. */
struct graph {
    struct mg_arena arena;
    const struct mg_job *job;
    const float *waiting;
    struct mg_idmap comm_nodes;
    uint32_t node_count, edge_count;
    struct edge *edges;
    uint32_t *first_edge;
    uint32_t *root_of; /* by node: the index of its root plus one; 0 until it is reached */
    uint32_t *queue, queued;
};

static size_t grade_of(float share)
{
    return (size_t)(share * GRADES);
}

static struct mg_spread spread_of_grades(const uint32_t *counts, size_t ranks)
{
    struct mg_spread spread = { .ranks = ranks };
    size_t grade = 0;

    if (ranks == 0)
        return spread;
    while (!counts[grade])
        grade++;
    spread.least = (float)grade / GRADES;
    for (size_t passed = counts[grade]; passed <= ranks / 2;)
        passed += counts[++grade];
    spread.median = (float)grade / GRADES;
    return spread;
}

/* Of the ranks with this root, or of all if `root_of` is null. */
static struct mg_spread spread_among(const struct mg_job *job, const float *waiting,
                                     const uint32_t *root_of, uint32_t root)
{
    uint32_t counts[GRADES + 1] = { 0 };
    size_t ranks = 0;

    for (size_t i = 0; i < job->ranks.count; i++) {
        if (waiting[i] >= 0 && (!root_of || root_of[i] == root)) {
            counts[grade_of(waiting[i])]++;
            ranks++;
        }
    }
    return spread_of_grades(counts, ranks);
}

struct mg_spread mg_spread_of(const struct mg_job *job, const float *waiting)
{
    return spread_among(job, waiting, NULL, 0);
}

/* The least of n equal shares is expected up to sqrt(2 ln n) deviations below the others. */
bool mg_spread_is_uneven(struct mg_spread spread, double samples)
{
    return spread.ranks > 1 && spread.median - spread.least >
                                   mg_share_deviation(spread.median, samples) *
                                       (sqrt(2 * log((double)spread.ranks)) + CHANCE_DEVIATIONS);
}

static void add_edge(struct graph *graph, uint32_t waiter, uint32_t node)
{
    graph->edges[++graph->edge_count] = (struct edge){ waiter, graph->first_edge[node] };
    graph->first_edge[node] = graph->edge_count;
}

static int32_t world_rank_of(const struct mg_rank *rank, uint64_t comm_id, int64_t peer)
{
    const struct mg_comm *comm = mg_rank_comm(rank, comm_id);
    if (!comm || peer < 0)
        return -1;

    struct mg_runs runs = comm->kind == MG_COMM_INTER ? comm->remote_members : comm->members;
    for (uint32_t i = 0; i < runs.count; i++) {
        const struct mg_run *run = &rank->runs.items[runs.start + i];
        if (peer < run->count)
            return (int32_t)(run->first + peer * run->stride);
        peer -= run->count;
    }
    return -1;
}

static void await_peer(struct graph *graph, uint32_t waiter, uint64_t comm_id, int32_t peer)
{
    const struct mg_rank *ranks = graph->job->ranks.items;
    const struct mg_rank *awaited =
        mg_job_rank(graph->job, world_rank_of(&ranks[waiter], comm_id, peer));

    if (awaited && awaited != &ranks[waiter])
        add_edge(graph, waiter, (uint32_t)(awaited - ranks));
}

static void await_members(struct graph *graph, uint32_t waiter, uint64_t comm_id)
{
    const struct mg_comm *comm = mg_rank_comm(&graph->job->ranks.items[waiter], comm_id);
    if (comm && comm->size + comm->remote_size < 2)
        return;

    /* A communicator that is no longer on record may have had any members. */
    uint32_t *node =
        mg_idmap_at(&graph->arena, &graph->comm_nodes, comm ? comm_id : MG_COMM_ID_WORLD);
    if (!*node)
        *node = graph->node_count++;
    add_edge(graph, waiter, *node);
}

static void add_waits(struct graph *graph, uint32_t waiter, bool lately)
{
    const struct mg_rank *rank = &graph->job->ranks.items[waiter];
    uint64_t total = 0;
    bool awaits_partners = false;

    MG_EACH (share, rank->process.shares)
        total += mg_share_weight(share, lately);
    MG_EACH (share, rank->process.shares) {
        if (mg_share_weight(share, lately) <= total / NOTABLE_PART)
            continue;
        if (share->awaited == MG_AWAITED_PEER)
            await_peer(graph, waiter, share->comm_id, share->peer);
        else if (share->awaited == MG_AWAITED_MEMBERS)
            await_members(graph, waiter, share->comm_id);
        awaits_partners |= share->awaited == MG_AWAITED_PARTNERS;
    }
    if (!awaits_partners)
        return;
    MG_EACH (channel, rank->channels)
        await_peer(graph, waiter, channel->comm_id, mg_rank_channel_peer(rank, channel));

    /* Then its requests were those of collectives. */
    if (rank->channels.count == 0)
        await_members(graph, waiter, MG_COMM_ID_WORLD);
}

static void build(struct graph *graph, bool lately)
{
    const struct mg_job *job = graph->job;
    size_t most_nodes = job->ranks.count, most_edges = 1;

    MG_EACH (rank, job->ranks) {
        most_nodes += rank->process.shares.count;
        most_edges += rank->process.shares.count + rank->channels.count;
    }
    graph->node_count = (uint32_t)job->ranks.count;
    graph->edges = MG_NEW(&graph->arena, struct edge, most_edges);
    graph->first_edge = MG_NEW(&graph->arena, uint32_t, most_nodes);
    for (uint32_t i = 0; i < job->ranks.count; i++)
        add_waits(graph, i, lately);
    graph->root_of = MG_NEW(&graph->arena, uint32_t, graph->node_count);
    graph->queue = MG_NEW(&graph->arena, uint32_t, graph->node_count);
}

/* Gives the node a root unless it has one. Returns the root that it had. */
static uint32_t reach(struct graph *graph, uint32_t node, uint32_t root)
{
    uint32_t before = graph->root_of[node];

    if (!before) {
        graph->root_of[node] = root;
        graph->queue[graph->queued++] = node;
    }
    return before;
}

/* Reaches the nodes that wait for this one. Returns another root that one of them had, or 0. */
static uint32_t reach_waiters(struct graph *graph, uint32_t node, uint32_t root)
{
    uint32_t other = 0;

    for (uint32_t edge = graph->first_edge[node]; edge; edge = graph->edges[edge].next) {
        uint32_t before = reach(graph, graph->edges[edge].waiter, root);
        other = before && before != root ? before : other;
    }
    if (node >= graph->job->ranks.count)
        return other;
    MG_EACH (comm, graph->job->ranks.items[node].comms) {
        uint32_t comm_node = mg_idmap_get(&graph->comm_nodes, comm->id);
        uint32_t before = comm_node ? reach(graph, comm_node, root) : 0;
        other = before && before != root ? before : other;
    }
    return other;
}

/* Returns whether the rank is a new root with waiters. It joins an earlier root instead if that is
   equally busy and the same ranks wait for both: neither of two slow ranks waits for the other. */
static bool start_from(struct graph *graph, uint32_t index)
{
    uint32_t root = index + 1;

    graph->queued = 0;
    reach(graph, index, root);
    uint32_t other = reach_waiters(graph, index, root);
    for (uint32_t done = 1; done < graph->queued; done++)
        reach_waiters(graph, graph->queue[done], root);
    if (!other || graph->waiting[index] - graph->waiting[other - 1] > EQUALLY_BUSY)
        return graph->queued > 1;
    for (uint32_t i = 0; i < graph->queued; i++)
        graph->root_of[graph->queue[i]] = other;
    return false;
}

/* The ranks with a known share, those that wait least first. Returns how many. */
static size_t sort_by_waiting(const struct graph *graph, uint32_t *order)
{
    uint32_t starts[GRADES + 2] = { 0 };
    size_t count = graph->job->ranks.count;

    for (size_t i = 0; i < count; i++)
        if (graph->waiting[i] >= 0)
            starts[grade_of(graph->waiting[i]) + 1]++;
    for (size_t grade = 0; grade <= GRADES; grade++)
        starts[grade + 1] += starts[grade];
    for (uint32_t i = 0; i < count; i++)
        if (graph->waiting[i] >= 0)
            order[starts[grade_of(graph->waiting[i])]++] = i;
    return starts[GRADES + 1];
}

/* The holders are the ranks in the lowest third between the least and the median. */
static struct mg_root describe(struct mg_arena *arena, const struct graph *graph, uint32_t root,
                               struct mg_spread spread, size_t measured)
{
    struct mg_root result = { 0 };
    double sums[2] = { 0 }, counts[2] = { 0 };

    for (size_t i = 0; i < graph->job->ranks.count; i++) {
        if (graph->root_of[i] != root || graph->waiting[i] < 0)
            continue;
        bool waits = graph->waiting[i] > spread.least + (spread.median - spread.least) / 3;
        mg_rankset_add(arena, waits ? &result.waiters : &result.holders,
                       graph->job->ranks.items[i].world_rank);
        sums[waits] += graph->waiting[i];
        counts[waits]++;
    }
    result.holders_waiting = (float)(sums[0] / counts[0]);
    result.lost = (float)((sums[1] - counts[1] * result.holders_waiting) / (double)measured);
    return result;
}

static void keep_if_costly(struct mg_roots *roots, struct mg_root root)
{
    size_t place = roots->count < MG_MOST_ROOTS ? roots->count++ : MG_MOST_ROOTS;

    for (; place > 0 && roots->all[place - 1].lost < root.lost; place--)
        if (place < MG_MOST_ROOTS)
            roots->all[place] = roots->all[place - 1];
    if (place < MG_MOST_ROOTS)
        roots->all[place] = root;
}

struct mg_roots mg_roots_find(struct mg_arena *arena, const struct mg_job *job,
                              const float *waiting, double samples, bool lately)
{
    struct graph graph = { .job = job, .waiting = waiting };
    uint32_t *order = MG_NEW(&graph.arena, uint32_t, job->ranks.count);
    size_t measured = sort_by_waiting(&graph, order), group_count = 0;
    uint32_t groups[MOST_GROUPS];
    struct mg_roots roots = { 0 };

    build(&graph, lately);
    for (size_t i = 0; i < measured && group_count < MOST_GROUPS; i++)
        if (!graph.root_of[order[i]] && start_from(&graph, order[i]))
            groups[group_count++] = order[i] + 1;
    for (size_t i = 0; i < group_count; i++) {
        struct mg_spread spread = spread_among(job, waiting, graph.root_of, groups[i]);
        if (mg_spread_is_uneven(spread, samples))
            keep_if_costly(&roots, describe(arena, &graph, groups[i], spread, measured));
    }
    mg_arena_free(&graph.arena);
    return roots;
}
