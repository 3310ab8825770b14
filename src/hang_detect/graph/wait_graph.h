/* Who waits for whom in a job, as an AND/OR graph. Monitor or offline.

   A thread's node waits for what the thread needs. A rank's node stands for "this rank can start
   something new", and waits for any of its threads. Sets of ranks that many wait for, such as those
   missing from a collective, are nodes of their own, so the graph grows with the ranks and not with
   their square.

   The same graph is used for deadlocks and for stalls. Its edges hold all that a thread may be
   waiting for. MG_NODE_FREE marks each node that might continue anyway, and that therefore cannot
   be part of a proof. */
#pragma once

#include "hang_detect/graph/graph.h"
#include "hang_detect/graph/needs.h"

enum {
    MG_NODE_FREE = MG_NODE_OWN,

    /* A rank that is free only because no census has shown that all its threads are held. */
    MG_NODE_OPEN = MG_NODE_OWN << 1,

    /* A thread that waits for a request, which another thread of its rank could cancel. */
    MG_NODE_CANCELLABLE = MG_NODE_OWN << 2,
};

/* The nodes are the ranks in the job's order, then their threads, then the sets. A set comes after
   any other set that it waits for. */
struct mg_wait_graph {
    struct mg_analysis *analysis;
    struct mg_graph graph;
    uint32_t *first_thread; /* for each rank, and one more: the node of its first thread */
    uint32_t *thread_rank;  /* for each thread: the node of its rank */
    uint32_t first_set;
    uint32_t unknown, unstarted, unfinished; /* as in enum mg_whom */
    /* This node is never released. It waits for all waiting threads, except those in MPI_Finalize.
       An edge to it says that a rank will never act, and closes a cycle with whoever waits for that
       rank. */
    uint32_t everybody;
};

struct mg_waiter {
    const struct mg_rank *rank;
    const struct mg_thread *thread; /* null for a rank's node; both are null for a set's */
};

void mg_wait_graph_build(struct mg_analysis *analysis, struct mg_wait_graph *waits);

/* Whether no thread of the rank can start an MPI call before one of its present calls returns. */
bool mg_wait_graph_is_held(const struct mg_rank *rank);

struct mg_waiter mg_wait_graph_who(const struct mg_wait_graph *waits, uint32_t node);

static inline uint32_t mg_wait_graph_thread(const struct mg_wait_graph *waits,
                                            const struct mg_rank *rank,
                                            const struct mg_thread *thread)
{
    return waits->first_thread[mg_analysis_index(waits->analysis, rank)] +
           (uint32_t)(thread - rank->threads.items);
}
