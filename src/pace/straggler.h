/* Finds the ranks that slow a moving job down. A pure function of a snapshot; monitor or offline.
 */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

/* Whether the job has been sampled for long enough to have a straggler. */
bool mg_straggler_can_be_judged(const struct mg_job *job);

/* Puts the warning ahead of the other findings, unless an error explains more. Uneven work is no
   fault, so call it only for a job that somebody has asked about or has ended. Returns whether
   there is a straggler. */
bool mg_straggler_find(const struct mg_job *job, struct mg_findings *findings);
