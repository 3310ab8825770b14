/* Whether a rank has a thread at work outside MPI, such as one that saves data. Monitor only. */
#ifndef MG_MONITOR_LABOUR_H
#define MG_MONITOR_LABOUR_H

#include "sampler/process.h"

/* Gives the same number twice only if all those threads were idle both times, and have hardly run
   and written nothing in between. */
uint64_t mg_labour_fingerprint(const struct mg_watched_process *process);

#endif
