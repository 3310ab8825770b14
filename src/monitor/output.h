/* Finds a standard error through which the monitor's messages reach the user. Monitor only. */
#pragma once

#include "sampler/launcher.h"
#include "sampler/process.h"

/* Chooses this process's standard error and closes its standard output. It starts from the streams
   that the rank has passed on: see rank/spawn_monitor.h. */
void mg_output_choose(const struct mg_launcher *launcher, const struct mg_watched_process *rank);

/* Whether a rank's descriptor 2 is the monitor's or one of the launcher's, and so no pipe of the
   program's own. A launcher gives each rank another pipe. */
bool mg_output_is_the_jobs(const struct mg_launcher *launcher, int32_t pid);

/* Open MPI's launcher stops passing on the ranks' output once it is told to end the job. Returns
   the launcher's standard error, if it is that one and it can be had; else -1. */
int mg_output_of_launcher(const struct mg_launcher *launcher);

/* Swaps that descriptor with standard error. Both stay open, so a launcher that waits for the pipe
   to close goes on waiting. Does nothing for -1. */
void mg_output_swap(int launcher_stderr_fd);
