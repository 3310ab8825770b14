/* Groups the ranks that made one collective by their call paths, and traces where
   their paths parted. Monitor or offline. */
#pragma once

#include "findings/findings.h"
#include "hang_detect/matching/disagreement.h"

struct mg_calling_line {
    struct mg_rankset ranks;
    const struct mg_op *op;
};

struct mg_callers {
    MG_LIST(struct mg_calling_line) lines; /* the witness's first */
};

/* `op` is a collective of the rank `witness`. Groups the ranks by the path of their call with the
   same number, and by its value of `aspect`. Only a few lines are kept, and ranks at other lines
   are left out. With MG_ASPECT_NONE, only the line of `op` is known. */
struct mg_callers mg_callers_sort(struct mg_analysis *analysis, const struct mg_rankset *ranks,
                                  const struct mg_rank *witness, const struct mg_op *op,
                                  enum mg_aspect aspect);

/* Where an extra or skipped collective was, in the analysis's arena. */
struct mg_trace {
    const char *note; /* null if nothing is known */
    MG_LIST(struct mg_site) origins;
};

/* For two sides that disagree on the collective `seq`: the suspects first, and one rank of each.
   The hang may come long after the call that was skipped or added. */
struct mg_trace mg_callers_trace(struct mg_analysis *analysis, const struct mg_rankset *sides[2],
                                 const struct mg_rank *examples[2], uint64_t comm_id, uint64_t seq);
