/* What memory, or the lack of it, had to do with a rank's failure. Monitor or offline. */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

/* Call on a finished finding of kind crash, early_exit, mpi_error or killed, with one of its
   culprits. If a refusal or a limit explains the failure, the finding becomes out_of_memory, with a
   new summary. In any case it may gain sites and notes on refusals, growth, holders of memory,
   leaked MPI objects and floods of messages. It adds no finding, so pointers stay good. */
void mg_postmortem_explain_memory(const struct mg_job *job, const struct mg_rank *rank,
                                  struct mg_findings *findings, struct mg_finding *finding);

/* Call on a finding of kind deadlock, stall or terminated; it passes over others. Adds notes and
   sites if a rank has stood still since a refusal, or was growing fast when the job was ended. A
   deadlock in which MPI is stuck on a refusal becomes out_of_memory. */
void mg_postmortem_mention_memory(const struct mg_job *job, struct mg_findings *findings,
                                  struct mg_finding *finding);
