/* A look: takes a snapshot, runs the analyses, and reports any new finding. Monitor only.

   To keep the cost low, it begins with this host's records alone. If they show a finding or a long
   wait, the other hosts are asked for theirs. Symbols and stacks are added only for a new
   finding. */
#pragma once

#include "monitor/state.h"

struct mg_inspector *mg_look_inspector(struct mg_monitor *monitor);

/* Fills an empty job with this host's ranks. */
void mg_look_capture(struct mg_monitor *monitor, struct mg_job *job, enum mg_depth depth,
                     enum mg_occasion occasion);

/* Whether a rank waits in a call but is not steady yet, so that a proof may still come. */
bool mg_look_has_unsettled_rank(const struct mg_job *job);

/* Looks at this host, and if there is cause at the whole job, and reports what is new. */
void mg_look_at_job(struct mg_monitor *monitor, enum mg_occasion occasion);
