/* Tells `mpiguard run` how the jobs that it started came out. Offline. */
#ifndef MG_MONITOR_OUTCOME_H
#define MG_MONITOR_OUTCOME_H

#include <stdbool.h>

/* Puts a fresh token in the environment, by which jobs started from now on mark their reports. */
void mg_outcome_expect(void);

/* Whether such a job left an unresolved error. `directory` is MPIGUARD_DIR, or "" by default. */
bool mg_outcome_has_error(const char *directory);

#endif
