/* Matches sends with receives, from the counts that both ends keep. Monitor or offline.

   MPI does not say which of a rank's pending requests have completed. But messages with one source
   and tag never overtake each other. So the number sent minus the number received gives the answer,
   except where wildcards compete or a table has overflowed. */
#pragma once

#include "hang_detect/analysis.h"

enum mg_match { MG_UNMATCHED, MG_MATCHED, MG_MAYBE_MATCHED };

/* The messages of one channel that have been sent and not yet counted as received. Counts
   saturate. */
struct mg_backlog {
    const struct mg_channel *channel; /* the sender's; MG_TAG_OTHERS if the tags are unknown */
    uint32_t sender, receiver;        /* indices in the job's ranks */
    int32_t source;                   /* the sender's comm_rank */
    uint32_t count;
    uint32_t claimed;   /* by pending receives that name this source and tag */
    uint32_t contested; /* further pending receives that may have taken one */
};

struct mg_inbox {
    const struct mg_backlog *items;
    size_t count;
};

/* How many of the messages no pending receive can have taken. */
static inline uint32_t mg_traffic_unwanted(const struct mg_backlog *backlog)
{
    uint64_t taken = (uint64_t)backlog->claimed + backlog->contested;
    return backlog->count > taken ? (uint32_t)(backlog->count - taken) : 0;
}

/* What has been sent to the rank; with a null rank, to anybody. */
struct mg_inbox mg_traffic_inbox(struct mg_analysis *analysis, const struct mg_rank *rank);

/* The backlog has, or may have, the source, tag and communicator that the receive asks for. */
bool mg_traffic_accepts(const struct mg_op *receive, const struct mg_backlog *backlog);

/* The receive or probe that the thread is blocked in, alone or as half of its call; or null. */
const struct mg_op *mg_traffic_blocking_receive(const struct mg_thread *thread);

/* `op` points into the rank's requests, or is a thread's blocking receive. */
enum mg_match mg_traffic_match_receive(struct mg_analysis *analysis, const struct mg_rank *rank,
                                       const struct mg_op *op);

enum mg_match mg_traffic_match_send(struct mg_analysis *analysis, const struct mg_rank *rank,
                                    const struct mg_op *op);

/* The first of the rank's backlogs that this receive could match, or null. */
const struct mg_backlog *mg_traffic_candidate(struct mg_analysis *analysis,
                                              const struct mg_rank *rank, const struct mg_op *op);

/* The backlog on the channel of this send, or null. */
const struct mg_backlog *mg_traffic_backlog_of(struct mg_analysis *analysis,
                                               const struct mg_rank *rank, const struct mg_op *op);
