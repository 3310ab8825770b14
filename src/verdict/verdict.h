/* Runs the analyses and decides which finding is the cause and which merely followed from it.
   A pure function of a snapshot; monitor or offline. */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

/* Fills `findings->all` alone. Cheap enough to call on a job that may be healthy, for which it
   finds nothing; it needs neither stacks nor symbols. */
void mg_verdict_find(const struct mg_job *job, struct mg_findings *findings);

/* Adds the rest of a report to those findings: groups, queues, histories and unknowns. */
void mg_verdict_describe(const struct mg_job *job, struct mg_findings *findings);

/* Frees what mg_verdict_find has kept for the description. So does freeing the findings. */
void mg_verdict_drop_waits(struct mg_findings *findings);
