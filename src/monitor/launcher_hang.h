/* Ends a launcher that has deadlocked after its job failed. Monitor only.

   Open MPI 4's does so now and then, in PMIx_server_finalize, if it must kill a rank that is in
   MPI_Finalize. With no rank left it would hold the job's hosts until their time limit. */
#pragma once

#include "monitor/state.h"

/* Call it when this host's ranks are gone and standard error is closed. Returns when the launcher
   has gone too, or after 30 s. A launcher that is only slow, or may still have a rank on any host,
   is left alone. */
void mg_launcher_hang_watch(struct mg_monitor *monitor);
