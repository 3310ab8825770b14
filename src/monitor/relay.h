/* Leaves a verdict for Open MPI's launcher on another host to print. Monitor only.

   Once it is told to end the job, that launcher passes on no output from its daemons. So it looks
   for the verdict in the report folder as it exits: see preload/launcher_exit.h. */
#pragma once

#include "monitor/state.h"

/* The launch's token, if the launcher may look for a verdict; or else "". */
const char *mg_relay_token(const struct mg_monitor *monitor);

/* Call it for the verdict on a job that was ended from outside. */
void mg_relay_verdict(struct mg_monitor *monitor, const struct mg_report *report);
