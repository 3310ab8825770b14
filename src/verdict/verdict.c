/* Runs the analyses and puts cause before consequence. Monitor or offline. */
#include "verdict/verdict.h"

#include "base/options.h"
#include "hang_detect/hang_detect.h"

void mg_verdict_find(const struct mg_job *job, struct mg_findings *findings)
{
    mg_hang_find(job, &(struct mg_hang_query){ .timeout_ms = job->timeout_ms }, findings);
    if (job->check != MG_CHECK_OFF)
        mg_hang_find_mismatches(job, findings);
}

void mg_verdict_describe(const struct mg_job *job, struct mg_findings *findings)
{
    mg_hang_describe(job, findings);
}
