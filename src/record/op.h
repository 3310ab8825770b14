/* One MPI operation as a rank writes it down. Shared by records and snapshots, so values and
   field order are part of the stored format: append, never renumber. Any context. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What an operation needs from other ranks. */
enum mg_op_kind {
    MG_OP_NONE,
    MG_OP_OTHER,    /* may block, on something that the record does not describe */
    MG_OP_INIT,     /* MPI_Init, MPI_Init_thread or MPI_Session_init */
    MG_OP_FINALIZE, /* takes no sequence number: its callbacks may still make collectives */

    MG_OP_SEND,     /* standard or ready mode: MPI may buffer it, or wait for the receive */
    MG_OP_SSEND,    /* completes only once matched */
    MG_OP_BSEND,    /* never waits for the receiver */
    MG_OP_RECV,     /* also a matched probe, which consumes the message */
    MG_OP_PROBE,    /* needs a message but leaves it there */
    MG_OP_DETACH,   /* may wait until the buffered sends have been received */
    MG_OP_WAIT_ALL, /* for every request marked as awaited by this thread */
    MG_OP_WAIT_ANY, /* for any one of them */

    /* In a thread: a call that may have to get the window's lock on `peer` (MG_PEER_ANY: on all).
       Among the requests: a lock epoch that is open. */
    MG_OP_LOCK,

    /* Collectives, by whose arrival the caller must wait for. MPI may also wait for others. */
    MG_OP_COLL_ALL,        /* every member; on an intercommunicator, the remote group */
    MG_OP_COLL_FROM_ROOT,  /* the root */
    MG_OP_COLL_TO_ROOT,    /* the root needs every member, the others nobody */
    MG_OP_COLL_LOOSE,      /* nobody for sure: scans, empty or irregular data, most file calls */
    MG_OP_COLL_NEIGHBOURS, /* nobody for sure, and only neighbours at all */
    MG_OP_KINDS
};

static inline bool mg_op_is_collective(unsigned kind)
{
    return kind >= MG_OP_COLL_ALL && kind <= MG_OP_COLL_NEIGHBOURS;
}

static inline bool mg_op_is_send(unsigned kind)
{
    return kind >= MG_OP_SEND && kind <= MG_OP_BSEND;
}

enum mg_op_flag {
    MG_OP_UNKNOWN_REQUEST = 1 << 0, /* a wait includes a request that the record does not show */
    MG_OP_CANCELLING = 1 << 1,      /* MPI_Cancel was called: it may complete with no partner */
    MG_OP_PARTITIONED = 1 << 2,     /* matches on the partitioned channels */
    MG_OP_UNREADY = 1 << 3,   /* a partitioned send that lacks an MPI_Pready; not counted yet */
    MG_OP_EXCLUSIVE = 1 << 4, /* of a lock */
    MG_OP_ACQUIRED = 1 << 5,  /* of a lock: a flush has returned, so it is surely held */
    MG_OP_UNTYPED = 1 << 6,   /* holds MPI_BYTE: compare `bytes`, but not `signature` */
    MG_OP_UNSIZED = 1 << 7,   /* MPI_PACKED, a v or w form, or no data: compare neither */
    MG_OP_COMPLETE = 1 << 8,  /* a request that is known to have completed already */
};

/* Values of `peer` and `tag` that are the same under every MPI. */
enum {
    MG_PEER_NONE = -1, /* no peer or root, or MPI_PROC_NULL */
    MG_PEER_ANY = -2,
    MG_PEER_ROOT = -3, /* MPI_ROOT */
    MG_TAG_ANY = -1,
    MG_TAG_OTHERS = -2, /* see struct mg_channel */

    /* Post/start/complete/wait is recorded as messages on the window. MPI_Win_post sends
       MG_TAG_WIN_POST to each origin, whose MPI_Win_start posts a receive for it that stays pending
       until MPI_Win_complete returns. That call sends MG_TAG_WIN_COMPLETE to each target, where
       MPI_Win_post has posted the receive that MPI_Win_wait awaits. */
    MG_TAG_WIN_POST = -3,
    MG_TAG_WIN_COMPLETE = -4,
};

struct mg_op {
    uint64_t site;    /* in a record, a return address; in a snapshot, a location id */
    uint64_t order;   /* the thread's progress count when it made the call */
    uint64_t comm_id; /* 0: none or unknown */
    uint64_t seq;   /* a collective's number on its communicator, a send's on its channel; from 1 */
    uint64_t bytes; /* for a collective, the share of one rank, which all must agree on */
    uint32_t signature; /* hash of the flattened basic types */
    uint32_t elements;  /* how many basic elements; saturates */
    int32_t peer;       /* comm_rank of the peer, root or target, or MG_PEER_* */
    int32_t tag;
    uint16_t call;      /* enum mg_call */
    uint16_t flags;     /* enum mg_op_flag */
    uint8_t kind;       /* enum mg_op_kind */
    uint8_t reduction;  /* see mg_reduction_name */
    uint8_t basic_type; /* see mg_basic_type_name */

    /* Only in a record, of a blocking send in progress. So that the message leaves sooner, the rank
       adds it to the trail, and as its channel's latest, only afterwards. A reader does both. */
    uint8_t is_unlisted;
};

_Static_assert(sizeof(struct mg_op) == 64, "an operation fills one cache line");

/* "MPI_SUM" or "a user-defined operation"; null for 0, which means no reduction. */
const char *mg_reduction_name(unsigned reduction);

/* "MPI_INT"; null for 0, which means no data, or a mixture of types. */
const char *mg_basic_type_name(unsigned basic_type);
