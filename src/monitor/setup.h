/* Sets up the monitor's process, which inherits its state from a rank. Monitor only. */
#pragma once

#include "monitor/state.h"

/* Prints the reason if it returns false. */
bool mg_setup_monitor(struct mg_monitor *monitor, const char *job_id, const char *start_directory);

/* Under MPIGUARD_VERBOSE, prints what is guarded, once all ranks here have started MPI or `now` is
   set. Returns false if it should be called again. */
bool mg_setup_greet(const struct mg_monitor *monitor, bool now);

/* Kills this process after so many seconds, whatever it is doing; 0 cancels that. */
void mg_setup_deadline(unsigned seconds);
