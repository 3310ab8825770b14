/* Asks MPI, without communicating, who is in a group or next to the rank in a topology, and stores
   the answer as runs in the record. Application thread; call these without the tables' lock. */
#ifndef MG_INTERPOSE_OBJECTS_MEMBERS_H
#define MG_INTERPOSE_OBJECTS_MEMBERS_H

#include "interpose/objects/backend.h"
#include "record/comm.h"

struct mg_members {
    struct mg_runs runs;
    int32_t size;
    int32_t leader; /* the world rank of the first */
    uint64_t hash;  /* the same wherever in the job it is worked out */
    bool foreign;   /* some are outside the job */
};

/* Says what world ranks are counted in: MPI_COMM_WORLD, or else a session's "mpi://WORLD". */
void mg_members_use_world(void);
void mg_members_add_session(MPI_Session session);

/* Returns whether any session, or MPI_COMM_WORLD, is left. */
bool mg_members_remove_session(MPI_Session session);
bool mg_members_remove_world(void);

/* The rank's place in the job. Returns false if MPI will not tell. */
bool mg_members_identify(int32_t *world_rank, int32_t *world_size);

struct mg_members mg_members_of_group(MPI_Group group);
struct mg_members mg_members_of_comm(MPI_Comm comm, bool remote);
struct mg_runs mg_members_in_a_row(int32_t first, int32_t count);
struct mg_runs mg_members_neighbours(MPI_Comm comm);

/* The ranks in `to` of the first `count` members of `from`, with -1 for those that it lacks. The
   caller frees the result. Null without memory. */
int *mg_members_translate(MPI_Group from, int count, MPI_Group to);

#endif
