/* What the samples add to the verdict on a job that was ended from outside. Monitor or offline. */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

/* If nothing else explains the end, says how the job was moving, and puts a straggler first. */
void mg_pace_explain_ending(const struct mg_job *job, struct mg_findings *findings);
