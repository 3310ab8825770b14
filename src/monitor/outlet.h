/* A way to the user for when Open MPI's launcher, having been told to end the job, no longer passes
   on what the ranks' standard error gets. Monitor only. */
#ifndef MG_MONITOR_OUTLET_H
#define MG_MONITOR_OUTLET_H

#include <stdint.h>

/* The standard error of that launcher, if it is an ancestor of the rank and can be had; else -1. */
int mg_outlet_open(int32_t rank_pid);

/* Swaps it with this process's standard error, which thus stays open for a launcher that waits for
 * it. Does nothing for -1. */
void mg_outlet_swap(int outlet_fd);

#endif
