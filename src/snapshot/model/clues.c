/* A rank's clues in a snapshot. Monitor or offline. */
#include "snapshot/model/clues.h"

#include <stdio.h>

struct mg_clue *mg_clues_add(struct mg_job *job, struct mg_rank *rank, enum mg_clue_kind kind,
                             uint64_t location, const char *what, const char *detail)
{
    struct mg_clue *clue = MG_PUSH(&job->arena, rank->clues);

    clue->kind = (uint16_t)kind;
    clue->sites[0] = location;
    snprintf(clue->what, sizeof clue->what, "%s", what);
    snprintf(clue->detail, sizeof clue->detail, "%s", detail ? detail : "");
    return clue;
}

const struct mg_clue *mg_clues_find(const struct mg_rank *rank, enum mg_clue_kind kind)
{
    MG_EACH (clue, rank->clues)
        if (clue->kind == kind)
            return clue;
    return NULL;
}

const struct mg_clue *mg_clues_exception(const struct mg_rank *rank)
{
    const struct mg_clue *thrown = mg_clues_find(rank, MG_CLUE_EXCEPTION);
    const struct mg_thread *thread = thrown ? mg_clues_thread(rank, thrown) : NULL;

    return thread && thread->progress ? thrown : mg_clues_find(rank, MG_CLUE_PYTHON_EXCEPTION);
}

const struct mg_op *mg_clues_collective_before(const struct mg_rank *rank,
                                               const struct mg_clue *clue, uint64_t comm_id)
{
    const struct mg_thread *thread = mg_clues_thread(rank, clue);
    const struct mg_op *last = NULL;

    if (!thread)
        return NULL;
    MG_EACH (op, thread->recent)
        if (mg_op_is_collective(op->kind) && op->comm_id == comm_id && op->order < clue->progress &&
            (!last || op->seq > last->seq))
            last = op;
    return last;
}

const struct mg_thread *mg_clues_thread(const struct mg_rank *rank, const struct mg_clue *clue)
{
    MG_EACH (thread, rank->threads)
        if (thread->tid == clue->tid)
            return thread;
    return NULL;
}
