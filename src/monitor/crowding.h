/* Warns, once for the job, of busy ranks that share cores while others are idle. Monitor only. */
#pragma once

#include "monitor/state.h"

/* In the report folder while the job runs, once one of its hosts has warned. */
#define MG_CROWDING_MARK "crowded"

/* Call it at any rate. It looks every second at first, and later more rarely. */
void mg_crowding_check(struct mg_monitor *monitor);
