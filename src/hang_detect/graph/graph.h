/* A directed AND/OR graph, and the three walks that find a hang in it. It knows nothing of MPI.
   Each walk is linear in the edges and keeps its stack on the heap. Monitor or offline. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

/* A node waits for its children: for all of them, unless a flag says otherwise. */
enum mg_node_flag {
    MG_NODE_ANY = 1 << 0,   /* any one child releases it */
    MG_NODE_NEVER = 1 << 1, /* nothing releases it */
    MG_NODE_OWN = 1 << 2,   /* this bit and those above it are for the graph's owner */
};

struct mg_graph_edge {
    uint32_t parent, child;
};

struct mg_nodes {
    const uint32_t *items;
    size_t count;
};

struct mg_adjacency {
    uint32_t *first, *nodes;
};

/* Set `arena`, add nodes and edges, then freeze. */
struct mg_graph {
    struct mg_arena *arena;
    MG_LIST(uint8_t) flags; /* one for each node */
    struct mg_arena edge_arena;
    MG_LIST(struct mg_graph_edge) edges;
    struct mg_adjacency children, parents;
};

/* Strongly connected sets of nodes with no edge out. */
struct mg_sinks {
    MG_LIST(struct mg_nodes) all;
    uint32_t *component; /* for each node; equal within a set, and 0 if the walk never came there */
};

/* Call first, with a generous estimate. Room that is never written costs no memory, but growing the
   list would copy it. */
void mg_graph_reserve(struct mg_graph *graph, size_t edges);

uint32_t mg_graph_add(struct mg_graph *graph, unsigned flags);
void mg_graph_link(struct mg_graph *graph, uint32_t parent, uint32_t child);
void mg_graph_freeze(struct mg_graph *graph);

struct mg_nodes mg_graph_children(const struct mg_graph *graph, uint32_t node);
struct mg_nodes mg_graph_parents(const struct mg_graph *graph, uint32_t node);

/* Given the nodes that can go on, marks every node that they release, in any number of steps. A
   node without children is released by nothing. */
void mg_graph_release(const struct mg_graph *graph, bool *released);

/* Given nodes that cannot go on, marks every node that they hold up, in any number of steps. */
void mg_graph_spread(const struct mg_graph *graph, bool *held);

/* Walks from the `starts` through the nodes that are not released, and finds where it ends. */
void mg_graph_find_sinks(const struct mg_graph *graph, const bool *released, const bool *starts,
                         struct mg_sinks *sinks);
