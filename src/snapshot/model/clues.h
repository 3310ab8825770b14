/* A rank's clues in a snapshot: see record/clue.h. Monitor or offline. */
#pragma once

#include "snapshot/model/snapshot.h"

/* Copies the texts, and cuts them to fit. `location` may be 0 and `detail` null. The result goes
   stale with the rank's next clue. */
struct mg_clue *mg_clues_add(struct mg_job *job, struct mg_rank *rank, enum mg_clue_kind kind,
                             uint64_t location, const char *what, const char *detail);

/* The rank's first of this kind, or null. */
const struct mg_clue *mg_clues_find(const struct mg_rank *rank, enum mg_clue_kind kind);

/* The exception that has taken one of the rank's MPI threads off the program's normal path, or
   null. */
const struct mg_clue *mg_clues_exception(const struct mg_rank *rank);

/* The last collective on the communicator that the clue's thread is known to have entered before
   it happened; or null. */
const struct mg_op *mg_clues_collective_before(const struct mg_rank *rank,
                                               const struct mg_clue *clue, uint64_t comm_id);

/* The thread that a clue is about, or null. */
const struct mg_thread *mg_clues_thread(const struct mg_rank *rank, const struct mg_clue *clue);
