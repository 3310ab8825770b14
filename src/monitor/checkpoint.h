/* Sees a job through a checkpoint by CRIU. Monitor only. */
#pragma once

#include "monitor/state.h"

/* Call this often. If a dump has begun, it prepares the ranks for that, and returns when it is
   over. Returns true if the dump has ended the job on this host. */
bool mg_checkpoint_attend(struct mg_monitor *monitor);
