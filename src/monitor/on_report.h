/* Runs the program of MPIGUARD_ON_REPORT. Monitor only. */
#pragma once

#include "monitor/state.h"

/* Starts it once for each of `count` new findings, and does not wait. The report must be stored. */
void mg_on_report_run(struct mg_monitor *monitor, size_t count);
