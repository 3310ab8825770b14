/* Serves the inquiries of ranks in strict mode. Monitor only. */
#pragma once

#include "monitor/state.h"

/* Replies to each rank that is waiting. */
void mg_inquiries_serve(struct mg_monitor *monitor);
