/* Sees a job through a checkpoint by CRIU. Monitor only. */
#pragma once

#include "monitor/state.h"

#include <signal.h>

/* Has the monitor step aside. The steward sends it when a dump has come to the anchor, and so does
   the command as an action script of CRIU. */
#define MG_CHECKPOINT_SIGNAL SIGRTMAX

/* Call this often. If a dump has begun, it prepares the ranks for that, and returns when it is
   over. Returns true if the dump has ended the job on this host. If the dump includes the monitor,
   this ends the process. */
bool mg_checkpoint_attend(struct mg_monitor *monitor);

/* Call this before drawing conclusions. To a monitor that has been restored, all ranks seem to have
   gone. It hands them over to a new monitor, and ends. */
void mg_checkpoint_leave_if_restored(struct mg_monitor *monitor);
