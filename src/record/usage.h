/* Misuse of MPI that a rank found in itself. Plain data, shared by records and snapshots, and so
   part of the stored format: append, never renumber. */
#pragma once

#include "record/visitor.h"

enum { MG_USAGE_ENTRIES = 96, MG_USAGE_TEXT_BYTES = 208 };

enum mg_usage_check {
    MG_USAGE_NONE,
    MG_USAGE_SENTINEL,
    MG_USAGE_NULL_HANDLE,
    MG_USAGE_FREED_HANDLE,
    MG_USAGE_UNCOMMITTED_TYPE,
    MG_USAGE_COUNT,
    MG_USAGE_RANK,
    MG_USAGE_TAG,
    MG_USAGE_NULL_BUFFER,
    MG_USAGE_ALIASED_BUFFERS,
    MG_USAGE_IN_PLACE,
    MG_USAGE_REDUCTION,
    MG_USAGE_LIFETIME,
    MG_USAGE_SEND_BUFFERING,
    MG_USAGE_COLLECTIVE_ORDER,
    MG_USAGE_TYPE_MISMATCH,
    MG_USAGE_BYTE_MISMATCH,
    MG_USAGE_TRUNCATION,
    MG_USAGE_COLLECTIVE_MISMATCH,
    MG_USAGE_SEND_BUFFER_CHANGED,
    MG_USAGE_OVERLAPPING_RECEIVES,
    MG_USAGE_BUFFER_OVERRUN,
    MG_USAGE_REQUEST_LEAK,
    MG_USAGE_UNRECEIVED_MESSAGE,
    MG_USAGE_HANDLE_LEAK,
    MG_USAGE_THREAD_LEVEL,
    MG_USAGE_EPOCH,
    MG_USAGE_WINDOW_RANGE,
    MG_USAGE_REQUEST_STATE,
    MG_USAGE_ARGUMENT,
    MG_USAGE_VARIABLE_TYPE,
    MG_USAGE_RECEIVE_BUFFER_CHANGED,
    MG_USAGE_BUFFER_IN_USE,
    MG_USAGE_OVERLAPPING_TYPE,
    MG_USAGE_FREED_RECEIVE,
    MG_USAGE_ACCESS_CONFLICT,
    MG_USAGE_WINDOW_MEMORY,
    MG_USAGE_FALSE_ASSERTION,
    MG_USAGE_WILDCARD_RACE,
    MG_USAGE_CONCURRENT_COLLECTIVES,
    MG_USAGE_NAN,
    MG_USAGE_CHECKS
};

enum mg_usage_flag {
    MG_USAGE_BLAMES_PEER = 1 << 0, /* nothing tells which of the two ranks is wrong */
    MG_USAGE_AT_PEER = 1 << 1,     /* the fault is the peer's alone, and `site` is its line */
    MG_USAGE_SILENCED = 1 << 2,    /* kept only so that other analyses are silent about it too */
    MG_USAGE_TOLERATED = 1 << 3,   /* outside the standard, but MPI libraries define it */
    MG_USAGE_PRESUMED = 1 << 4,    /* a fault only if no rank ever calls MPI from a second thread */
    MG_USAGE_SECOND_PEER = 1 << 5, /* adds the peer, at `other_site`, to a fault of another peer */
};

/* Why a rank gives up a wait that strict mode added. */
enum mg_release {
    MG_RELEASE_NONE,
    MG_RELEASE_UNPROVEN, /* it has lasted too long, which may be nobody's fault */
    MG_RELEASE_PRESUMED, /* it is part of a deadlock, unless a further thread calls MPI */
    MG_RELEASE_PROVEN,
};

/* What the monitor stores in a record's `releases`, for the thread that it saw at this progress. */
static inline uint32_t mg_release_word(uint64_t progress, enum mg_release release)
{
    return (uint32_t)progress << 2 | release;
}

/* The flags of the fault that a release shows. */
static inline unsigned mg_release_flags(enum mg_release release)
{
    return release == MG_RELEASE_PRESUMED ? MG_USAGE_PRESUMED : 0;
}

/* One check that failed at one line, however often. The values are those of the first time. */
struct mg_usage_entry {
    uint64_t site;
    uint64_t other_site; /* the peer's line if there is a peer, and otherwise an earlier line */
    uint64_t count;
    uint64_t at_ns;            /* by the wall clock, the only one that hosts share */
    uint32_t check;            /* enum mg_usage_check; stored last */
    uint32_t flags;            /* enum mg_usage_flag */
    int32_t peer_world_rank;   /* or -1 */
    uint16_t call, other_call; /* enum mg_call, or 0 */

    /* Continues "MPI_Send at solver.c:24 ". */
    char text[MG_USAGE_TEXT_BYTES];
};

struct mg_usage {
    uint32_t used;
    uint32_t held; /* threads in a wait that strict mode added */
    uint64_t lost; /* faults that found no entry */
    struct mg_usage_entry entries[MG_USAGE_ENTRIES];
};

/* As users write it: "null-handle". Null for a number that is no check. Any context. */
const char *mg_usage_check_name(unsigned check);

/* Whether a failed check with these flags should fail the job. Any context. */
bool mg_usage_is_error(unsigned check, unsigned flags);

/* Whether there is anything to keep in a snapshot. */
bool mg_usage_is_used(const struct mg_usage *usage);

/* Makes an untrusted copy safe to use: counts in range, strings terminated. */
void mg_usage_sanitize(struct mg_usage *usage);

/* Returns the location id for the return address of an MPI call, and 0 for 0. `call` may be 0. */
typedef uint64_t mg_locate_call_fn(uint64_t address, uint16_t call, void *context);

/* Replaces each code address of a sanitized copy with its location id. */
void mg_usage_locate(struct mg_usage *usage, mg_locate_call_fn *locate, void *context);
