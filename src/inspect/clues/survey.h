/* Looks for what has stopped a host's ranks: a limit, a child, a pipe or a lock. The inspector's
   child. */
#pragma once

#include "inspect/clues/processes.h"

/* Each rank of the question lists the threads to look at, and has one clue, whose `progress` is the
   `errno_offset` of its record. The answer has the clues that were found instead. */
void mg_survey(struct mg_job *job);

/* `error` is the thread's errno, or 0. Returns whether it has added a clue. */
bool mg_survey_limits(struct mg_processes *processes, struct mg_rank *rank,
                      const struct mg_thread *thread, int error);

void mg_survey_wait(struct mg_processes *processes, struct mg_rank *rank,
                    const struct mg_task *task);
