/* Where the members of a communicator first disagree about a collective, and who takes which side.
   Monitor or offline. */
#pragma once

#include "base/rankset.h"
#include "hang_detect/matching/comms.h"

/* The ways in which two collectives can differ, the most important first. */
enum mg_aspect {
    MG_ASPECT_NONE,
    MG_ASPECT_CALL,
    MG_ASPECT_ROOT,
    MG_ASPECT_REDUCTION,
    MG_ASPECT_SIZE,
    MG_ASPECT_TYPE,
};

enum { MG_MOST_SIDES = 4 };

/* The ranks that agree with each other. */
struct mg_side {
    struct mg_rankset ranks;
    size_t count;
    const struct mg_rank *first; /* one of them */
    const struct mg_op *op;      /* that rank's call; null if it is no longer in the record */
    bool derailed; /* all made the call after an exception, so it is wrong whatever its size */
    uint32_t disagreeing_node; /* the wait graph's, or 0 */
};

struct mg_disagreement {
    struct mg_job_comm *comm;
    enum mg_aspect aspect; /* without the calls, MG_ASPECT_CALL covers root and reduction too */
    uint64_t seq;          /* without the calls, it lies at or before this one */
    struct mg_side sides[MG_MOST_SIDES]; /* the largest first, the derailed last */
    size_t side_count;
    struct mg_rankset all, minority;
    bool tie;                /* no side is the largest, so `minority` has all ranks */
    bool precedes_exception; /* which came out of a call that was wrongly matched */
    bool blamed;             /* it has already been named as the cause of a hang */
};

/* The most important aspect in which two calls with the same number on `comm` differ. */
enum mg_aspect mg_disagreement_between(const struct mg_job_comm *comm, const struct mg_op *a,
                                       const struct mg_op *b);

/* The first among the recent calls, down to the aspect `finest`; or null. */
struct mg_disagreement *mg_disagreement_in_calls(struct mg_analysis *analysis,
                                                 struct mg_job_comm *comm, enum mg_aspect finest);

/* The first in the digests, which cover all calls but cannot name one; or null. */
struct mg_disagreement *mg_disagreement_in_digests(struct mg_analysis *analysis,
                                                   struct mg_job_comm *comm);

/* The first disagreement on the call or its root, or null. After it the members' sequence numbers
   are misaligned, and do not tell who waits for whom. */
struct mg_disagreement *mg_disagreement_misalignment(struct mg_analysis *analysis,
                                                     struct mg_job_comm *comm);

/* The rank's collective with this number, if its record still has it. */
const struct mg_op *mg_disagreement_call_at(const struct mg_rank *rank, uint64_t comm_id,
                                            uint64_t seq);
