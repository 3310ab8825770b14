/* Where two ranks' collectives on a communicator first came from different lines, or had different
   arguments. Monitor or offline.

   Correct programs match calls from different lines, so this only places a fault that has been
   found by other means. */
#pragma once

#include "hang_detect/matching/disagreement.h"

enum mg_divergence_kind {
    MG_DIVERGENCE_NONE,
    MG_DIVERGENCE_CALLS,  /* both calls at `seq` are on record */
    MG_DIVERGENCE_LINE,   /* one rank alone has ever called from this line, first at `seq` */
    MG_DIVERGENCE_COUNTS, /* both have called from this line, but not equally often */
};

struct mg_divergence {
    enum mg_divergence_kind kind;
    uint64_t seq;
    bool may_be_earlier;
    struct mg_op calls[2]; /* of each rank; kind MG_OP_NONE for one that has none to show */
    uint64_t counts[2];
};

struct mg_divergence mg_divergence_find(const struct mg_rank *ranks[2], uint64_t comm_id);

/* For two ranks whose digests differ, finds the calls that differ. Returns the aspect in which they
   do, or MG_ASPECT_NONE if they cannot be found. `calls` then has only their line, or the kind
   MG_OP_NONE if that is unknown too. */
enum mg_aspect mg_divergence_name(const struct mg_job_comm *comm, const struct mg_rank *ranks[2],
                                  struct mg_op calls[2]);
