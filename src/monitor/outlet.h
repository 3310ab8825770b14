/* A way to the user for when Open MPI's launcher, having been told to end the job, no longer passes
   on what the ranks' standard error gets. Monitor only. */
#ifndef MG_MONITOR_OUTLET_H
#define MG_MONITOR_OUTLET_H

#include "monitor/launcher.h"

/* The standard error of the launcher, if it is that one and it can be had; else -1. */
int mg_outlet_open(const struct mg_launcher *launcher);

/* Swaps it with this process's standard error, which thus stays open for a launcher that waits for
 * it. Does nothing for -1. */
void mg_outlet_swap(int outlet_fd);

#endif
