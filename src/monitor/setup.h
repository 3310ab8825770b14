/* Turns what a rank has spawned into a process of its own. Monitor only. */
#ifndef MG_MONITOR_SETUP_H
#define MG_MONITOR_SETUP_H

#include "monitor/state.h"

/* Says why if it returns false. */
bool mg_setup_monitor(struct mg_monitor *monitor, const char *job_id, const char *start_directory);

/* Says what is guarded, under MPIGUARD_VERBOSE, once all ranks here are known or `now`. Returns
   false if that is still to come. */
bool mg_setup_greet(const struct mg_monitor *monitor, bool now);

/* From here on a stop of this process is soon ended by SIGCONT. For when the launcher may be
   waiting for us, and no rank's end is left to wake us: see session_spawn.h. */
void mg_setup_outlast_stops(void);

/* Has the process killed after this time whatever it is doing; 0 takes that back. */
void mg_setup_deadline(unsigned seconds);

#endif
