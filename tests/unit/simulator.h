/* Runs a random program on a model of MPI, in a random order, and keeps a snapshot current.

   The model has real matching queues, so it is independent of the analysis, which has only counts.
   Small sends are buffered and large ones wait for their receive; messages take time to arrive;
   each collective either synchronises or lets its members go as early as it can. */
#pragma once

#include "random_program.h"
#include "snapshot/model/snapshot.h"

struct simulator;

struct simulator *simulator_start(const struct program *program, uint64_t seed);
void simulator_free(struct simulator *simulator);

struct mg_job *simulator_job(struct simulator *simulator);

/* Lets one rank enter or leave a call. False if none can. */
bool simulator_step(struct simulator *simulator);

/* The rank is in a call that it cannot leave, and no message is on its way to or from it. */
bool simulator_is_steady(const struct simulator *simulator, int world_rank);

/* Every rank has reached MPI_Finalize. */
bool simulator_has_finished(const struct simulator *simulator);
