/* Each communicator as the whole job sees it, put together from its members' records: who belongs
   to it, and how far each has come. Monitor or offline. */
#pragma once

#include "hang_detect/analysis.h"

/* A rank whose record has the communicator. */
struct mg_comm_holder {
    const struct mg_rank *rank;
    const struct mg_comm *comm;
};

struct mg_member {
    const struct mg_rank *rank;
    uint64_t entered; /* how many collectives; 0 also if it has yet to make the communicator */
};

/* The members of a communicator, or of one side of an intercommunicator. */
struct mg_membership {
    MG_LIST(struct mg_member) members; /* those whose state is known, ascending by `entered` */
    bool has_unknown;
    bool all_steady, all_in_mpi; /* both ignore members that are past MPI_Finalize */

    /* Nodes that the wait graph shares between waiters, or 0. The two arrays go by how many of the
       members are behind. */
    uint32_t any_member_node, absent_node;
    uint32_t *all_behind_nodes, *any_behind_nodes;
};

/* The comm ranks from `start` on are the world ranks of `run`. */
struct mg_member_run {
    int64_t start;
    struct mg_run run;
};

struct mg_comm_group {
    int32_t size;
    MG_LIST(struct mg_member_run) runs; /* ascending, with holes where members are unknown */
    struct mg_membership *membership;
};

/* An intracommunicator has group 0 alone. */
struct mg_job_comm {
    const struct mg_comm *sample; /* some member's copy, one with a name if there is any */
    MG_LIST(struct mg_comm_holder) holders;
    struct mg_comm_group groups[2];
    uint8_t flags; /* enum mg_comm_flag, of all holders together */

    bool all_counted; /* every member holds it, and has counted all its messages */

    bool compared; /* whether `misalignment` has been looked for */
    struct mg_disagreement *misalignment;
    uint32_t misaligned_node;
};

static inline bool mg_comms_is_inter(const struct mg_job_comm *comm)
{
    return comm->sample->kind == MG_COMM_INTER;
}

/* Fills the analysis's `comms` with the communicators that have more than one member. */
void mg_comms_index(struct mg_analysis *analysis);

/* The communicator that this rank means by the id; null if no record has it. */
struct mg_job_comm *mg_comms_find(struct mg_analysis *analysis, const struct mg_rank *rank,
                                  uint64_t comm_id);

/* The group that holds this rank's peers: the other one, on an intercommunicator. Null if that
   cannot be told. */
struct mg_comm_group *mg_comms_peers(struct mg_job_comm *comm, const struct mg_rank *rank);

/* The world rank of a member, or -1. The group may be null. */
int32_t mg_comms_world_rank(const struct mg_comm_group *group, int32_t comm_rank);

/* The world rank that `peer` stands for in one of the rank's operations or channels, or -1. */
int32_t mg_comms_peer_world_rank(struct mg_analysis *analysis, const struct mg_rank *rank,
                                 uint64_t comm_id, int32_t peer);

/* How many collectives a member has entered. False if its record cannot tell, or it is null. */
bool mg_comms_entered(const struct mg_job_comm *comm, const struct mg_rank *member,
                      uint64_t *entered);

/* The member has freed the communicator, so it will enter no further collective there. */
bool mg_comms_has_freed(const struct mg_analysis *analysis, const struct mg_rank *member,
                        uint64_t comm_id);

struct mg_membership *mg_comms_membership(struct mg_analysis *analysis,
                                          const struct mg_job_comm *comm,
                                          struct mg_comm_group *group);

/* Orders two struct mg_member by world rank, as a struct mg_membership does where `entered` is
   equal. */
int mg_comms_by_rank(const void *a, const void *b);

/* How many members, from the first on, have not entered collective `seq`. */
size_t mg_comms_behind(const struct mg_membership *membership, uint64_t seq);
