/* What a rank's threads do outside MPI: whether one is at work, whether one could call MPI, and
   what has stopped them. Monitor only. */
#pragma once

#include "inspect/inspect.h"
#include "sampler/watch.h"

/* Returns the same number twice only if all threads outside MPI were idle both times, and in
   between have hardly run and have written nothing. */
uint64_t mg_background_work_hash(const struct mg_watched_process *process);

/* Gives a `hold` to the threads of each rank that waits under MPI_THREAD_MULTIPLE. `job` has just
   been captured from `watch`. */
void mg_background_work_census(struct mg_watch *watch, struct mg_job *job,
                               struct mg_inspector *inspector);

/* Adds the clues of mg_inspect_clues to a job that has just been captured with its stacks. */
void mg_background_work_clues(struct mg_watch *watch, struct mg_job *job,
                              struct mg_inspector *inspector);
