/* Ends a job that cannot finish, if MPIGUARD_ON_HANG asks for it. Monitor only.

   A failure does not always end the job: Hydra misses a rank that exits with status 0 as the last
   on its host, and Open MPI may retry a refused allocation for ever. If the remaining ranks then do
   nothing but wait in MPI, they are called stranded, and this counts as a deadlock. */
#pragma once

#include "monitor/state.h"

/* Whether the finding log holds a hang for which MPIGUARD_ON_HANG asks to end the job. */
bool mg_abort_is_asked_for(const struct mg_monitor *monitor);

void mg_abort_if_due(struct mg_monitor *monitor);
