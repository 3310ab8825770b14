/* Where two ranks' collectives on a communicator first came by different paths, or had different
   arguments. Monitor or offline.

   Correct programs match calls from different paths, so this only places a fault that has been
   found by other means. */
#pragma once

#include "hang_detect/matching/disagreement.h"

enum mg_divergence_kind {
    MG_DIVERGENCE_NONE,
    MG_DIVERGENCE_CALLS,  /* both calls at `seq` are on record */
    MG_DIVERGENCE_LINE,   /* one rank alone has ever called by this path, first at `seq` */
    MG_DIVERGENCE_COUNTS, /* both have called by this path, but not equally often */
};

struct mg_divergence {
    enum mg_divergence_kind kind;
    uint64_t seq;
    bool may_be_earlier;
    struct mg_op calls[2]; /* of each rank; kind MG_OP_NONE for one that has none to show */
    uint64_t counts[2];
    uint64_t rivals[2]; /* for each call, the site of the path that it parts from; or 0 */
};

struct mg_divergence mg_divergence_trace(struct mg_analysis *analysis,
                                         const struct mg_rank *ranks[2], uint64_t comm_id);

/* One of a site total's calls, with the arguments of its last. */
struct mg_op mg_divergence_call_of(const struct mg_site_total *total, uint64_t seq);

/* For two ranks whose digests differ, finds the calls that differ. Returns the aspect in which they
   do, or MG_ASPECT_NONE if they cannot be found. `calls` then has only their line, or the kind
   MG_OP_NONE if that is unknown too. */
enum mg_aspect mg_divergence_name(const struct mg_job_comm *comm, const struct mg_rank *ranks[2],
                                  struct mg_op calls[2]);
