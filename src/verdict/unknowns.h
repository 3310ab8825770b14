/* What a report cannot know, in sentences. Monitor or offline. */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

/* Appends to `unknowns`, the most important first. */
void mg_unknowns_list(const struct mg_job *job, struct mg_findings *findings);
