/* Keeps the MPI library and the network from being suspected of a program's faults. Monitor or
   offline. */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

/* For the findings of all analyses. `failed` is the first rank that failed, or null; its finding
   must be the first. Blames a stall or a failure inside MPI on the rank that misused MPI earlier,
   where the records show one, and then returns true. */
bool mg_last_resort_review(const struct mg_job *job, struct mg_findings *findings,
                           const struct mg_rank *failed);
