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

bool mg_clues_show_exception(const struct mg_rank *rank)
{
    const struct mg_clue *thrown = mg_clues_find(rank, MG_CLUE_EXCEPTION);
    const struct mg_thread *thread = thrown ? mg_clues_thread(rank, thrown) : NULL;

    return (thread && thread->progress) || mg_clues_find(rank, MG_CLUE_PYTHON_EXCEPTION);
}

const struct mg_thread *mg_clues_thread(const struct mg_rank *rank, const struct mg_clue *clue)
{
    MG_EACH (thread, rank->threads)
        if (thread->tid == clue->tid)
            return thread;
    return NULL;
}
