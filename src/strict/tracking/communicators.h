/* Strict mode's state for a communicator. Application thread.

   Each member has an index that is the same on all members. It is the member's comm_rank. In an
   intercommunicator, the indices run through one group and then through the other. */
#pragma once

#include "strict/checks/races.h"
#include "strict/tracking/handles.h"

#include <sys/queue.h>

struct mg_communicator {
    struct mg_handle handle;
    MPI_Comm value;

    /* The recorder's id, or else 0 on all members. With 0 nothing is compared between ranks: the
       handshake failed, or some member is outside the job. */
    uint64_t id;
    uint64_t collectives; /* how many have started */
    uint64_t refused;     /* the number that the last refused collective would have had */
    uint64_t waived;      /* the latest comparison for which this rank has sent a waiver */
    uint64_t windows;     /* how many have been made on it */
    int32_t comm_rank, size;
    int32_t peers; /* the size of the remote group, or else `size` */
    int32_t members, own_index, first_peer_index;
    int32_t *world_ranks; /* by member; null where they equal the index */
    bool is_inter;
    bool has_outsiders; /* spawned or connected, so that no deadlock on it can be proved */

    /* Members have made different collectives, so later ones cannot be paired. */
    _Atomic bool out_of_step;

    /* The thread that is in a collective on it, if any, and that call. Under the lock. */
    const void *collective_thread;
    struct mg_fault_place collective_place;

    struct mg_receipt wildcard; /* its latest receive from MPI_ANY_SOURCE, unless `order` is 0 */

    /* Receives, for matching.c. */
    TAILQ_HEAD(, mg_posted_receive) wildcards;
    uint32_t posting, posting_wildcards;
    bool unordered;
};

static inline int32_t mg_communicator_world_rank(const struct mg_communicator *comm, int32_t index)
{
    return comm->world_ranks ? comm->world_ranks[index] : index;
}

/* Call these once MPI has made a communicator, or the predefined ones. `parent` is the call's first
   communicator, or null. The first may be collective over the new communicator. */
void mg_communicators_note_new(MPI_Comm value, const struct mg_communicator *parent, unsigned call);
void mg_communicators_note_predefined(void);

/* Gives what the thread has noted its state, once the recorder knows it. Takes the lock. */
void mg_communicators_add_noted(void);
