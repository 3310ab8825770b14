/* Asks MPI, without communicating, who is in a group or next to the rank in a topology, and stores
   the answer as runs in the record. Application thread; call these without the tables' lock. */
#pragma once

#include "interpose/objects/backend.h"
#include "record/comm.h"

struct mg_members {
    struct mg_runs runs;
    int32_t size;
    int32_t leader; /* the world rank of the first */
    uint64_t hash;  /* the same on every rank of the job */
    bool foreign;   /* some are outside the job */
};

/* The ranks that a neighbourhood collective reads from and writes to, MPI_PROC_NULL included. The
   two arrays are the same one, or else the second follows the first. */
struct mg_neighbours {
    int source_count, destination_count;
    int *sources, *destinations; /* pass only `sources` to mg_tables_free */
};

/* World ranks are ranks in MPI_COMM_WORLD, or else in a session's "mpi://WORLD". These two say
   which of them exist. */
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

/* Returns false if the communicator has no topology, or without memory. */
bool mg_members_find_neighbours(MPI_Comm comm, struct mg_neighbours *neighbours);

/* Fills `world_ranks`, which may be null, for the local or remote group. Returns false if a member
   is outside MPI_COMM_WORLD. It allocates nothing, so all members get the same answer. */
bool mg_members_list(MPI_Comm comm, bool remote, int32_t *world_ranks);

/* The window's rank of each of the group's `*count` members, or -1 for one that is not in it. Pass
   the result to mg_tables_free. Null after a failure. */
int *mg_members_in_window(MPI_Group group, MPI_Win window, int *count);
