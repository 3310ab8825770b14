/* Finds the lines from which some ranks made one collective. Monitor or offline. */
#include "hang_detect/callers.h"

#include "hang_detect/words.h"

enum { MOST_LINES = 3 };

/* For a rank whose call has left its record. */
static bool may_have_used(const struct mg_locations *locations, const struct mg_rank *rank,
                          const struct mg_op *op)
{
    MG_EACH (tally, rank->tallies)
        if (tally->comm_id == op->comm_id &&
            mg_locations_same_line(locations, tally->site, op->site))
            return true;
    return rank->gaps & MG_GAP_TALLIES;
}

static struct mg_calling_line *line_of(struct mg_scene *scene, struct mg_callers *callers,
                                       const struct mg_rank *rank, enum mg_aspect aspect)
{
    const struct mg_locations *locations = &scene->job->locations;
    const struct mg_op *model = callers->lines.items[0].op;
    const struct mg_op *own =
        aspect ? mg_disagreement_call_at(rank, model->comm_id, model->seq) : NULL;

    MG_EACH (line, callers->lines)
        if (own ? own->call == line->op->call && mg_words_same_value(own, line->op, aspect) &&
                      mg_locations_same_line(locations, own->site, line->op->site)
                : may_have_used(locations, rank, line->op))
            return line;
    if (!own || callers->lines.count == MOST_LINES)
        return NULL;
    struct mg_calling_line *line = MG_PUSH(&scene->arena, callers->lines);
    line->op = own;
    return line;
}

struct mg_callers mg_callers_sort(struct mg_scene *scene, const struct mg_rankset *ranks,
                                  const struct mg_rank *witness, const struct mg_op *op,
                                  enum mg_aspect aspect)
{
    struct mg_callers callers = { 0 };

    *MG_PUSH(&scene->arena, callers.lines) =
        (struct mg_calling_line){ mg_rankset_of(&scene->arena, witness->world_rank), op };
    MG_EACH (span, ranks->spans) {
        for (int64_t world_rank = span->first; world_rank <= span->last; world_rank++) {
            const struct mg_rank *rank = mg_scene_rank(scene, (int32_t)world_rank);
            struct mg_calling_line *line =
                rank == witness ? NULL : line_of(scene, &callers, rank, aspect);
            if (line)
                mg_rankset_add(&scene->arena, &line->ranks, rank->world_rank);
        }
    }
    return callers;
}
