/* The summary of a job that has finished, under MPIGUARD_SUMMARY. Monitor only. Without that
   setting, or after a failure, these do nothing. */
#pragma once

#include "monitor/state.h"

/* Stores this host's samples. Call it when its ranks have ended well. */
void mg_summary_contribute(struct mg_monitor *monitor);

/* Prints the summary and writes its files. The last host to leave calls it. */
void mg_summary_publish(struct mg_monitor *monitor);
