/* The search for hangs, for the callers that already have a wait graph. Monitor or offline. */
#pragma once

#include "findings/findings.h"
#include "hang_detect/graph/wait_graph.h"

/* Appends at most one deadlock and one stall. */
void mg_hangs_find(const struct mg_wait_graph *waits, uint64_t timeout_ms,
                   struct mg_findings *findings);

/* Replaces the findings' `waits` with a new graph. Its analysis lasts as long as the findings. */
struct mg_wait_graph *mg_hangs_build_waits(const struct mg_job *job, bool as_last_seen,
                                           struct mg_findings *findings);
