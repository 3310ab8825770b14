/* Tells whether a rank has a thread at work outside MPI, for example to save data. Monitor only. */
#pragma once

#include "sampler/process.h"

/* Returns the same number twice only if all threads outside MPI were idle both times, and in
   between have hardly run and have written nothing. */
uint64_t mg_background_work_hash(const struct mg_watched_process *process);
