/* The AND/OR graph and its walks. Monitor or offline. */
#include "hang_detect/graph/graph.h"

void mg_graph_reserve(struct mg_graph *graph, size_t edges)
{
    graph->edges.items = MG_NEW(&graph->edge_arena, struct mg_graph_edge, edges);
    graph->edges.capacity = edges;
}

uint32_t mg_graph_add(struct mg_graph *graph, unsigned flags)
{
    *MG_PUSH(graph->arena, graph->flags) = (uint8_t)flags;
    return (uint32_t)graph->flags.count - 1;
}

void mg_graph_link(struct mg_graph *graph, uint32_t parent, uint32_t child)
{
    *MG_PUSH(&graph->edge_arena, graph->edges) = (struct mg_graph_edge){ parent, child };
}

static struct mg_adjacency sort_edges(const struct mg_graph *graph, bool by_parent)
{
    struct mg_adjacency sorted = { MG_NEW(graph->arena, uint32_t, graph->flags.count + 1),
                                   MG_NEW(graph->arena, uint32_t, graph->edges.count) };

    MG_EACH (edge, graph->edges)
        sorted.first[by_parent ? edge->parent : edge->child]++;
    for (size_t i = 0; i < graph->flags.count; i++)
        sorted.first[i + 1] += sorted.first[i];
    for (size_t i = graph->edges.count; i-- > 0;) {
        struct mg_graph_edge edge = graph->edges.items[i];
        if (by_parent)
            sorted.nodes[--sorted.first[edge.parent]] = edge.child;
        else
            sorted.nodes[--sorted.first[edge.child]] = edge.parent;
    }
    return sorted;
}

void mg_graph_freeze(struct mg_graph *graph)
{
    graph->children = sort_edges(graph, true);
    graph->parents = sort_edges(graph, false);
    mg_arena_free(&graph->edge_arena);
    graph->edges = (__typeof__(graph->edges)){ 0 };
}

static struct mg_nodes adjacent(const struct mg_adjacency *adjacency, uint32_t node)
{
    return (struct mg_nodes){ adjacency->nodes + adjacency->first[node],
                              adjacency->first[node + 1] - adjacency->first[node] };
}

struct mg_nodes mg_graph_children(const struct mg_graph *graph, uint32_t node)
{
    return adjacent(&graph->children, node);
}

struct mg_nodes mg_graph_parents(const struct mg_graph *graph, uint32_t node)
{
    return adjacent(&graph->parents, node);
}

/* Marks parents from their children, in any number of steps. One marked child is enough for a
   parent whose MG_NODE_ANY flag equals `one_is_enough`; any other needs all of its children
   marked. */
static void mark_upwards(const struct mg_graph *graph, bool *marked, unsigned one_is_enough)
{
    struct mg_arena scratch = { 0 };
    uint32_t *marked_children = MG_NEW(&scratch, uint32_t, graph->flags.count);
    uint32_t *queue = MG_NEW(&scratch, uint32_t, graph->flags.count);
    size_t queued = 0;

    for (uint32_t node = 0; node < graph->flags.count; node++)
        if (marked[node])
            queue[queued++] = node;
    for (size_t next = 0; next < queued; next++) {
        struct mg_nodes parents = mg_graph_parents(graph, queue[next]);
        MG_EACH (parent, parents) {
            unsigned flags = graph->flags.items[*parent];
            if (marked[*parent] || (flags & MG_NODE_NEVER))
                continue;
            if ((flags & MG_NODE_ANY) == one_is_enough ||
                ++marked_children[*parent] == mg_graph_children(graph, *parent).count) {
                marked[*parent] = true;
                queue[queued++] = *parent;
            }
        }
    }
    mg_arena_free(&scratch);
}

void mg_graph_release(const struct mg_graph *graph, bool *released)
{
    mark_upwards(graph, released, MG_NODE_ANY);
}

void mg_graph_spread(const struct mg_graph *graph, bool *held)
{
    mark_upwards(graph, held, 0);
}

/* Tarjan's algorithm. */
struct walk {
    const struct mg_graph *graph;
    const bool *released;
    struct mg_sinks *sinks;
    uint32_t *order,
        *low; /* when the walk came to the node, and the earliest that it leads back to */
    uint32_t *next_child;
    uint32_t *path, *open; /* the nodes being explored, and those that have no component yet */
    uint32_t visits, components;
    size_t path_length, open_count;
};

static void visit(struct walk *walk, uint32_t node)
{
    walk->order[node] = walk->low[node] = ++walk->visits;
    walk->path[walk->path_length++] = node;
    walk->open[walk->open_count++] = node;
}

static bool has_edge_out(const struct walk *walk, struct mg_nodes nodes)
{
    const uint32_t *component = walk->sinks->component;

    MG_EACH (node, nodes) {
        struct mg_nodes children = mg_graph_children(walk->graph, *node);
        MG_EACH (child, children)
            if (!walk->released[*child] && component[*child] != component[*node])
                return true;
    }
    return false;
}

static void close_component(struct walk *walk, uint32_t head)
{
    size_t end = walk->open_count;

    walk->components++;
    do
        walk->sinks->component[walk->open[--walk->open_count]] = walk->components;
    while (walk->open[walk->open_count] != head);

    struct mg_nodes nodes = { walk->open + walk->open_count, end - walk->open_count };
    if (has_edge_out(walk, nodes))
        return;
    nodes.items = mg_arena_copy(walk->graph->arena, nodes.items, nodes.count * sizeof(uint32_t));
    *MG_PUSH(walk->graph->arena, walk->sinks->all) = nodes;
}

static void step(struct walk *walk)
{
    uint32_t node = walk->path[walk->path_length - 1];
    struct mg_nodes children = mg_graph_children(walk->graph, node);

    /* A new child is looked at twice: to descend, and again for what it leads back to. */
    for (; walk->next_child[node] < children.count; walk->next_child[node]++) {
        uint32_t child = children.items[walk->next_child[node]];
        if (walk->released[child] || walk->sinks->component[child])
            continue;
        if (!walk->order[child]) {
            visit(walk, child);
            return;
        }
        if (walk->low[child] < walk->low[node])
            walk->low[node] = walk->low[child];
    }
    walk->path_length--;
    if (walk->low[node] == walk->order[node])
        close_component(walk, node);
}

void mg_graph_find_sinks(const struct mg_graph *graph, const bool *released, const bool *starts,
                         struct mg_sinks *sinks)
{
    struct mg_arena scratch = { 0 };
    size_t count = graph->flags.count;
    struct walk walk = { .graph = graph,
                         .released = released,
                         .sinks = sinks,
                         .order = MG_NEW(&scratch, uint32_t, count),
                         .low = MG_NEW(&scratch, uint32_t, count),
                         .next_child = MG_NEW(&scratch, uint32_t, count),
                         .path = MG_NEW(&scratch, uint32_t, count),
                         .open = MG_NEW(&scratch, uint32_t, count) };

    sinks->component = MG_NEW(graph->arena, uint32_t, count);
    for (uint32_t node = 0; node < count; node++) {
        if (!starts[node] || released[node] || walk.order[node])
            continue;
        visit(&walk, node);
        while (walk.path_length)
            step(&walk);
    }
    mg_arena_free(&scratch);
}
