/* What a rank knows of a communicator, and of the messages that went through it. Shared by records
   and snapshots, and so part of the stored format. Any context. */
#pragma once

#include "base/hash.h"

#include <stdint.h>

#define MG_COMM_ID_WORLD UINT64_C(1)

enum { MG_COMM_NAME_BYTES = 96, MG_COMM_MARKS = 2 };

/* Everything that has members and an order of collectives of its own is kept as a communicator. */
enum mg_comm_kind {
    MG_COMM_INTRA,
    MG_COMM_INTER,
    MG_COMM_FILE, /* `name` is the end of the path */
    MG_COMM_WINDOW,
    MG_COMM_PERSISTENT, /* one persistent collective: its starts are numbered apart from the rest */
    MG_COMM_KINDS
};

enum mg_comm_flag {
    MG_COMM_FREED = 1 << 0,     /* takes no more calls; freeing has no sequence number */
    MG_COMM_FOREIGN = 1 << 1,   /* has members outside this job, whose world rank reads -1 */
    MG_COMM_UNCOUNTED = 1 << 2, /* this rank's channel counts on it are incomplete */
    MG_COMM_UNSURE_ID = 1 << 3, /* other members may know it by another id: prove nothing by it */
};

/* The ranks first, first + stride, ...: `count` of them. */
struct mg_run {
    int32_t first, stride, count;
};

/* A range of the rank's runs. With `count` 0 the list is unknown: it was too long, or too costly
   to find. */
struct mg_runs {
    uint32_t start, count;
};

/* Sums, over the collectives 1..seq, of hashes that include the sequence number. Members that agree
   have equal sums at equal `seq`. Intercommunicators and neighbourhood collectives add only the
   call to `operation`. */
struct mg_digest {
    uint64_t seq;       /* collectives entered so far */
    uint64_t operation; /* call, root and reduction */
    uint64_t size;      /* comparable only between ranks with equal `packed` */
    uint64_t type;      /* comparable only between ranks with equal `untyped` */
    uint64_t packed;    /* which calls used MPI_PACKED */
    uint64_t untyped;   /* which calls used MPI_PACKED or MPI_BYTE */
};

/* In a record's `seq`: the digest, the balances or a site total are in mid-update. */
#define MG_DIGEST_BUSY (UINT64_C(1) << 63)

/* Odd, so that where only one pair disagrees, a sum of balances can be divided by its weight. */
static inline uint64_t mg_pair_weight(int32_t from_comm_rank, int32_t to_comm_rank)
{
    return mg_hash_word(((uint64_t)from_comm_rank + 1) << 32 | (uint32_t)to_comm_rank) | 1;
}

struct mg_comm {
    uint64_t id; /* equal on all members; 0 marks a free slot */
    struct mg_digest digest;

    /* What the rank sent minus what it expected, each amount multiplied by its mg_pair_weight.
       This covers the v and w forms, and both sides of a gather, scatter or all-to-all. Over all
       members at one `seq` the balances sum to zero: for sizes if every `packed` is 0, and for
       types if every `untyped` is 0. */
    uint64_t size_balance, type_balance;

    /* The digest at the latest multiple of 256 and of 16384, to compare running ranks by. */
    struct mg_digest marks[MG_COMM_MARKS];

    uint64_t parent_id, parent_seq; /* the collective that made it; parent_seq is 0 if none did */
    uint64_t site;                  /* where it was made */
    int32_t comm_rank, size, remote_size;
    struct mg_runs members, remote_members; /* world ranks, in comm_rank order */
    struct mg_runs neighbours;              /* comm ranks, sources and destinations alike */
    uint16_t call;                          /* what made it */
    uint8_t kind;                           /* enum mg_comm_kind */
    uint8_t flags;                          /* enum mg_comm_flag */
    char name[MG_COMM_NAME_BYTES];          /* the user's text, or empty */
};

/* All the collectives that one call path made on one communicator with one reduction. It outlasts
   the ring of recent calls, so it can place a disagreement that lies far back. */
struct mg_site_total {
    uint64_t comm_id; /* 0 marks a free slot */
    uint64_t site;
    uint64_t count, first_seq, last_seq;
    uint64_t digest; /* these calls' share of operation + size + type in struct mg_digest */
    uint64_t last_bytes;
    int32_t last_root;
    uint16_t call;
    uint8_t reduction, last_basic_type;
};

enum mg_channel_kind {
    MG_CHANNEL_SENT,     /* counted when posted, so pending and blocked sends are included */
    MG_CHANNEL_RECEIVED, /* counted when complete, under the real source and tag */
    MG_CHANNEL_PARTITIONED_SENT, /* counted when the last partition is ready */
    MG_CHANNEL_PARTITIONED_RECEIVED,
    MG_CHANNEL_KINDS
};

/* The messages with one peer and tag, in one direction. When the table runs short, a peer's further
   tags share the channel MG_TAG_OTHERS. A tag that has a channel has all its messages there. */
struct mg_channel {
    uint64_t comm_id; /* 0 marks a free slot */
    int32_t peer;     /* comm_rank */
    int32_t tag;
    uint64_t count;
    uint64_t last_bytes, last_site; /* of the latest send */
    uint16_t last_call;
    uint8_t kind;     /* enum mg_channel_kind */
    uint8_t buffered; /* 1 if a buffered send is known to have used it */
    int32_t last_tag; /* of the latest send under MG_TAG_OTHERS */
};

enum mg_resource { MG_RESOURCE_COMM, MG_RESOURCE_REQUEST, MG_RESOURCE_DATATYPE, MG_RESOURCES };

/* How many live MPI objects one line has made. Requests are counted here only when the request
   table had no room for them. */
struct mg_origin {
    uint64_t site; /* 0 marks a free slot */
    uint64_t live;
    uint16_t call;
    uint8_t resource; /* enum mg_resource */
    uint8_t reserved[5];
};
