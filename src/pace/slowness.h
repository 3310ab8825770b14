/* Says where a straggler spends its time, and whether it has more work or a slower host. Monitor
   or offline. */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

struct mg_slowness {
    uint64_t window_ms;       /* for how long the culprits have been slow */
    double busy, others_busy; /* the shares of it that they and their victims spent outside MPI */
};

/* Adds the culprits' sites, a backtrace and notes. */
void mg_slowness_explain(const struct mg_job *job, const struct mg_slowness *slowness,
                         struct mg_findings *findings, struct mg_finding *finding);
