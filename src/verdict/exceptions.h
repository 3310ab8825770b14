/* Names a Python exception that nothing caught as the cause of a finding. Monitor or offline. */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

/* Call on a finished finding. It adds no finding, so pointers stay good. */
void mg_exceptions_explain(const struct mg_job *job, struct mg_findings *findings,
                           struct mg_finding *finding);
