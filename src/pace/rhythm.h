/* How long a job usually pauses, and so which wait is far too long. Monitor or offline. */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

/* The most that any one rank has shown. */
struct mg_rhythm {
    uint64_t calls, longest_pause_ms;
};

void mg_rhythm_add(struct mg_rhythm *rhythm, uint64_t calls, uint64_t longest_pause_ms);

/* The timeout under MPIGUARD_TIMEOUT=auto. */
uint64_t mg_rhythm_auto_timeout_ms(struct mg_rhythm rhythm);

/* The timeout for a job that has been ended from outside. It is never above the job's own. */
uint64_t mg_rhythm_final_timeout_ms(const struct mg_job *job);

/* Says why a stall that is shorter than the job's timeout is one. */
void mg_rhythm_explain_stall(const struct mg_job *job, struct mg_findings *findings,
                             struct mg_finding *stall);
