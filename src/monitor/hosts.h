/* How the monitors of one job communicate: only through the report folder. Monitor only.

   There is no fixed leader. A host that wants to look at the whole job creates the file `request`,
   which only one host can do. It names a round in the file, reads the answers, and removes the
   file. The other hosts poll for it: seldom while their ranks move, and often when they have just
   stopped.

   The hosts' snapshots are not simultaneous. But a rank that is in the same state in two successive
   rounds stood still from the end of the first to the start of the second, and that interval is the
   same for all hosts. Only such a rank is called steady. */
#pragma once

#include "monitor/state.h"

void mg_hosts_join(struct mg_monitor *monitor);

/* Returns whether this host was the last to leave. */
bool mg_hosts_leave(struct mg_monitor *monitor);

/* How often a host with nothing to report looks for a request. */
uint64_t mg_hosts_idle_ms(const struct mg_monitor *monitor);

/* How long until the next look at the folder. */
uint64_t mg_hosts_due_in_ms(const struct mg_monitor *monitor);

/* Answers a request if there is one, and reads the finding log. */
void mg_hosts_poll(struct mg_monitor *monitor);

/* Makes this host the leader, who may ask the others and write the report, and reads the finding
   log. Returns 0, EEXIST while another host leads, or why the folder cannot be used. */
int mg_hosts_lead(struct mg_monitor *monitor);

/* Stops leading, and removes the rounds that the finding log does not need. */
void mg_hosts_end_lead(struct mg_monitor *monitor);

void mg_hosts_name_round(char round[MG_ROUND_BYTES]);
void mg_hosts_remove_rounds(struct mg_monitor *monitor);

/* Has every host store a snapshot in a new round, and loads them into `job`. `round` holds the
   previous round's name or "", and receives the new name. Returns false if nothing was gathered. */
bool mg_hosts_gather(struct mg_monitor *monitor, struct mg_job *job, char round[MG_ROUND_BYTES],
                     enum mg_depth depth, enum mg_occasion occasion);
