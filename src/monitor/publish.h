/* Prints verdicts and stores reports. Monitor only; on several hosts, the leader calls it. */
#pragma once

#include "monitor/state.h"

/* Prints the verdict on one finding, or with null the job's summary. */
void mg_publish_print(const struct mg_report *report, const struct mg_finding *finding);

/* Of a file in the report folder; relative to where the job was started, if it is below that. */
const char *mg_publish_path(struct mg_monitor *monitor, const char *name);

/* Prints the new findings and stores the report. `round` is null if its snapshot is not stored
   yet. */
void mg_publish_verdict(struct mg_monitor *monitor, struct mg_report *report, const char *round,
                        enum mg_occasion occasion);

/* Marks the stalls whose waiters have gone on as resolved. Returns false if it must be tried again
   because another host is at work on the report. */
bool mg_publish_resolved(struct mg_monitor *monitor);

/* Quickly stores an emergency report, without stacks or lines, in case the monitor is killed
   next. */
void mg_publish_emergency(struct mg_monitor *monitor);

/* Removes the emergency report, because the job has lived on or another host has written a full
   one. */
void mg_publish_withdraw(struct mg_monitor *monitor);

/* Reads the finding log that an earlier monitor of this job may have left. */
void mg_publish_read_earlier_log(struct mg_monitor *monitor);
