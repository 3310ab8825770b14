/* Finds the paths by which some ranks made one collective. Monitor or offline. */
#include "hang_detect/blame/callers.h"

#include "hang_detect/describe/words.h"

enum { MOST_LINES = 3 };

/* For a rank whose record has dropped the call: whether it may have called by the path of `op`. */
static bool may_have_used(const struct mg_locations *locations, const struct mg_rank *rank,
                          const struct mg_op *op)
{
    MG_EACH (total, rank->site_totals)
        if (total->comm_id == op->comm_id && total->call == op->call &&
            mg_path_reads_as(locations, total->site, op->site))
            return true;
    return rank->gaps & MG_GAP_SITE_TOTALS;
}

static struct mg_calling_line *line_of(struct mg_analysis *analysis, struct mg_callers *callers,
                                       const struct mg_rank *rank, enum mg_aspect aspect)
{
    const struct mg_locations *locations = &analysis->job->locations;
    const struct mg_op *model = callers->lines.items[0].op;
    const struct mg_op *own =
        aspect ? mg_disagreement_call_at(rank, model->comm_id, model->seq) : NULL;

    MG_EACH (line, callers->lines)
        if (own ? own->call == line->op->call && mg_words_same_value(own, line->op, aspect) &&
                      mg_path_reads_as(locations, own->site, line->op->site)
                : may_have_used(locations, rank, line->op))
            return line;
    if (!own || callers->lines.count == MOST_LINES)
        return NULL;
    struct mg_calling_line *line = MG_PUSH(&analysis->arena, callers->lines);
    line->op = own;
    return line;
}

struct mg_callers mg_callers_sort(struct mg_analysis *analysis, const struct mg_rankset *ranks,
                                  const struct mg_rank *witness, const struct mg_op *op,
                                  enum mg_aspect aspect)
{
    struct mg_callers callers = { 0 };

    *MG_PUSH(&analysis->arena, callers.lines) =
        (struct mg_calling_line){ mg_rankset_of(&analysis->arena, witness->world_rank), op };
    MG_EACH (span, ranks->spans) {
        for (int64_t world_rank = span->first; world_rank <= span->last; world_rank++) {
            const struct mg_rank *rank = mg_analysis_rank(analysis, (int32_t)world_rank);
            struct mg_calling_line *line =
                rank == witness ? NULL : line_of(analysis, &callers, rank, aspect);
            if (line)
                mg_rankset_add(&analysis->arena, &line->ranks, rank->world_rank);
        }
    }
    return callers;
}
