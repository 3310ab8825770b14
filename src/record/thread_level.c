/* Notices and words a rank's breach of its level of thread support. Any context. */
#include "record/thread_level.h"

#include <stdio.h>

void mg_thread_level_clue(struct mg_clue *clue, enum mg_clue_kind kind, uint32_t level)
{
    const char *name = level == MG_THREAD_SINGLE     ? "SINGLE"
                       : level == MG_THREAD_FUNNELED ? "FUNNELED"
                                                     : "SERIALIZED";
    bool at_once = kind == MG_CLUE_THREADS_AT_ONCE;

    *clue = (struct mg_clue){ .kind = (uint16_t)kind };
    snprintf(clue->what, sizeof clue->what, "%s",
             at_once ? "two threads were in MPI together" : "a second thread called MPI");
    snprintf(clue->detail, sizeof clue->detail,
             "MPI_THREAD_%s does not allow that; ask MPI_Init_thread for %s", name,
             at_once ? "MPI_THREAD_MULTIPLE" : "a higher level");
}

static bool is_another_inside(const struct mg_record *record, uint32_t tid)
{
    for (size_t i = 0; i < MG_RECORD_THREADS && i < record->mpi.threads_used; i++) {
        const struct mg_thread_record *thread = &record->threads[i];
        if (thread->tid && thread->tid != tid &&
            __atomic_load_n(&thread->progress, __ATOMIC_RELAXED) % 2)
            return true;
    }
    return false;
}

void mg_thread_level_check(struct mg_record *record, uint32_t tid, uint32_t main_tid, uint64_t site,
                           unsigned call)
{
    uint32_t level = record->mpi.thread_level;
    struct mg_clue clue;

    /* Each session has a level of its own, and no main thread. */
    if (level >= MG_THREAD_MULTIPLE || record->mpi.uses_sessions ||
        record->mpi.phase != MG_PHASE_RUNNING)
        return;
    if (is_another_inside(record, tid))
        mg_thread_level_clue(&clue, MG_CLUE_THREADS_AT_ONCE, level);
    else if (level < MG_THREAD_SERIALIZED && tid != main_tid)
        mg_thread_level_clue(&clue, MG_CLUE_WRONG_THREAD, level);
    else
        return;
    clue.tid = tid;
    clue.sites[0] = site;
    clue.call = (uint16_t)call;
    mg_clue_write(record->clues, &clue);
}
