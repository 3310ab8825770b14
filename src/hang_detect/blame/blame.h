/* Decides who is to blame where the waits end, and says why. Monitor or offline.

   The waits end in the sinks of the wait graph. A sink is a rank that waits for nobody, a call
   that has all that it needs, or a cycle. */
#pragma once

#include "hang_detect/describe/places.h"
#include "hang_detect/graph/wait_graph.h"

/* The state while one finding is built. */
struct mg_blame {
    struct mg_analysis *analysis;
    const struct mg_wait_graph *waits;
    bool proven;
    const bool *released; /* the nodes that may continue */
    struct mg_sinks sinks;

    uint8_t *parts;      /* enum mg_part, for each rank */
    uint8_t *wait_kinds; /* for each rank, what messages.c has found it to wait for */
    size_t causes;
    bool provisional, precedes_exception; /* for the finding */
    const struct mg_rank *outlier;        /* of the latest cycle of messages; or null */
    const char *summary;
    MG_LIST(const char *) notes, further_causes;
    MG_LIST(struct mg_site) origins;
    struct mg_needs needs, peer_needs; /* scratch */
};

void mg_blame_mark(struct mg_blame *blame, const struct mg_rank *rank, enum mg_part part);

/* Counts one more cause. If this returns true, the caller puts it into words: with mg_blame_say,
   and then with any notes and origins, which are kept for the first cause only. */
bool mg_blame_next_cause(struct mg_blame *blame);
void mg_blame_say(struct mg_blame *blame, const char *format, ...) MG_PRINTF(2, 3);
void mg_blame_note(struct mg_blame *blame, const char *format, ...) MG_PRINTF(2, 3);

/* An earlier line that a person should open; `state` says why: "posted MPI_Irecv". */
void mg_blame_origin(struct mg_blame *blame, struct mg_rankset ranks, const struct mg_op *op,
                     const char *state);

/* Adds what there is to know of a need: where it was posted, a near miss, the lock's origin. */
void mg_blame_trace_need(struct mg_blame *blame, const struct mg_rank *rank,
                         const struct mg_need *need);

static inline bool mg_blame_in_cycle(const struct mg_blame *blame, struct mg_nodes cycle,
                                     const struct mg_rank *rank)
{
    const uint32_t *component = blame->sinks.component;
    return rank && component[mg_analysis_index(blame->analysis, rank)] == component[cycle.items[0]];
}

struct mg_rankset mg_blame_cycle_ranks(struct mg_blame *blame, struct mg_nodes cycle);

/* Goes through the needs of all threads in a cycle. Set `cycle` and leave the rest zero. */
struct mg_need_walk {
    struct mg_nodes cycle;
    size_t next_node, needs_left;
    struct mg_waiter who;
    const struct mg_need *need;
};

/* Sets `who` and `need`, or returns false at the end. The walk keeps its place in the blame's
   `needs`. */
bool mg_blame_next_need(struct mg_blame *blame, struct mg_need_walk *walk);

/* The rank is a member that has not entered the collective of this need. */
bool mg_blame_is_behind(const struct mg_need *need, const struct mg_rank *rank);

/* The rank has finished, or waits in a collective that the other has not entered. This and the next
   overwrite `peer_needs`. */
bool mg_blame_waits_for(struct mg_blame *blame, const struct mg_rank *rank,
                        const struct mg_rank *other);

/* What follows "is": "in MPI_Barrier #15 on MPI_COMM_WORLD". */
const char *mg_blame_name_wait(struct mg_blame *blame, const struct mg_rank *rank);

/* The same for what follows "are". If the ranks wait for different things, it names one rank's
   wait. */
const char *mg_blame_name_waits(struct mg_blame *blame, const struct mg_rankset *ranks);

/* The rules, each for its sort of sink. Those that return false have found nothing and marked
   nobody. `ends` are all the sinks of one node. */
bool mg_blame_absent_ranks(struct mg_blame *blame, struct mg_nodes ends);
bool mg_blame_unknown_ranks(struct mg_blame *blame);
void mg_blame_library(struct mg_blame *blame, struct mg_nodes ends);

/* With `at_once`, only if a thread of the cycle is in the very call that is in dispute. */
bool mg_blame_misalignment(struct mg_blame *blame, struct mg_nodes cycle, bool at_once);
bool mg_blame_messages(struct mg_blame *blame, struct mg_nodes cycle);
bool mg_blame_collectives(struct mg_blame *blame, struct mg_nodes cycle);
void mg_blame_whole_cycle(struct mg_blame *blame, struct mg_nodes cycle);

/* Blames the minority. */
void mg_blame_disagreement(struct mg_blame *blame, struct mg_disagreement *found);
