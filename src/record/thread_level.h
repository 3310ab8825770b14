/* Notices and words a rank's breach of its level of thread support. Any context. */
#pragma once

#include "record/layout.h"

/* `kind` is MG_CLUE_WRONG_THREAD or MG_CLUE_THREADS_AT_ONCE. */
void mg_thread_level_clue(struct mg_clue *clue, enum mg_clue_kind kind, uint32_t level);

/* For the thread `tid`, which is in an MPI call or entering one. Writes a clue if the rank's level
   forbids that. */
void mg_thread_level_check(struct mg_record *record, uint32_t tid, uint32_t main_tid, uint64_t site,
                           unsigned call);
