/* The ways by which the monitor's words reach the user. Monitor only. */
#ifndef MG_MONITOR_OUTLET_H
#define MG_MONITOR_OUTLET_H

#include "sampler/launcher.h"
#include "sampler/process.h"

/* Makes the best way this process's standard error, and gives up its standard output. It goes by
   the streams that the rank has passed on: see session_spawn.h. */
void mg_outlet_choose(const struct mg_launcher *launcher, const struct mg_watched_process *rank);

/* Open MPI's launcher stops passing on the ranks' output once it is told to end the job. Returns
   the launcher's standard error, if it is that one and it can be had; else -1. */
int mg_outlet_open(const struct mg_launcher *launcher);

/* Swaps it with this process's standard error, which thus stays open for a launcher that waits for
 * it. Does nothing for -1. */
void mg_outlet_swap(int outlet_fd);

#endif
