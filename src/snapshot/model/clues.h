/* A rank's clues in a snapshot: see record/clue.h. Monitor or offline. */
#pragma once

#include "snapshot/model/snapshot.h"

/* Copies the texts, and cuts them to fit. `location` may be 0 and `detail` null. The result goes
   stale with the rank's next clue. */
struct mg_clue *mg_clues_add(struct mg_job *job, struct mg_rank *rank, enum mg_clue_kind kind,
                             uint64_t location, const char *what, const char *detail);

/* The rank's first of this kind, or null. */
const struct mg_clue *mg_clues_find(const struct mg_rank *rank, enum mg_clue_kind kind);

/* Whether an exception has taken one of the rank's MPI threads off the program's normal path. */
bool mg_clues_show_exception(const struct mg_rank *rank);

/* The thread that a clue is about, or null. */
const struct mg_thread *mg_clues_thread(const struct mg_rank *rank, const struct mg_clue *clue);
