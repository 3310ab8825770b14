/* Ranks that agree on a collective may still have called it from different lines. Monitor or
   offline. */
#ifndef MG_HANG_DETECT_BLAME_CALLERS_H
#define MG_HANG_DETECT_BLAME_CALLERS_H

#include "hang_detect/matching/disagreement.h"

struct mg_calling_line {
    struct mg_rankset ranks;
    const struct mg_op *op;
};

struct mg_callers {
    MG_LIST(struct mg_calling_line) lines; /* the witness's first */
};

/* Sorts the ranks by the line of their counterpart to the witness's `op`, and by how its `aspect`
   reads. Ranks at rare further lines are left out, and so are those known not to have used any of
   the lines. With MG_ASPECT_NONE, `op` is only a line. */
struct mg_callers mg_callers_sort(struct mg_analysis *analysis, const struct mg_rankset *ranks,
                                  const struct mg_rank *witness, const struct mg_op *op,
                                  enum mg_aspect aspect);

#endif
