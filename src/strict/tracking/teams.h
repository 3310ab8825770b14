/* The members of a communicator, as strict mode needs them. Application thread.

   Members are numbered alike on all of them: by comm_rank, and in an intercommunicator one group
   after the other. */
#ifndef MG_STRICT_TRACKING_TEAMS_H
#define MG_STRICT_TRACKING_TEAMS_H

#include "strict/tracking/handles.h"

#include <sys/queue.h>

struct mg_team {
    struct mg_handle handle;
    MPI_Comm value;

    /* Agreed by a message, so it is the same on all members or 0 on all. With 0, no memos are sent:
       the roll-call failed, or some member is outside the job. */
    uint64_t id;
    uint64_t collectives, duplicates; /* started so far */
    uint64_t refused; /* the number that a collective would have had, had MPI not refused it */
    int32_t comm_rank, size;
    int32_t peers; /* the size of the remote group, or else `size` */
    int32_t members, own_index, first_peer_index;
    int32_t *world_ranks; /* by member; null where they equal the index */
    bool is_inter;
    bool has_outsiders; /* spawned or connected, so that no deadlock on it can be proved */
    bool out_of_step; /* members have made different collectives, so later ones cannot be paired */

    /* Receives, for matching.c. */
    TAILQ_HEAD(, mg_posted_receive) wildcards;
    uint32_t posting, posting_wildcards;
    bool unordered;
};

/* The ranks that a neighbourhood collective reads from and writes to, MPI_PROC_NULL included. */
struct mg_neighbours {
    int source_count, destination_count;
    int *sources, *destinations; /* free `sources` alone, with mg_strict_free */
};

static inline int32_t mg_team_world_rank(const struct mg_team *team, int32_t index)
{
    return team->world_ranks ? team->world_ranks[index] : index;
}

/* These take the lock. Once memos are open, the first is collective over the new communicator. */
struct mg_team *mg_teams_add(MPI_Comm value, struct mg_fault_place made);
void mg_teams_add_duplicate(struct mg_team *parent, MPI_Comm value, struct mg_fault_place made);
void mg_teams_add_predefined(void);

/* Returns false if the communicator has no topology, or without memory. */
bool mg_teams_find_neighbours(const struct mg_team *team, struct mg_neighbours *neighbours);

#endif
