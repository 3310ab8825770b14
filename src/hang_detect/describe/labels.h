/* Short labels for communicators and windows that have no name: "comm 3". Monitor or offline.

   A number depends only on the job's records, so all analyses of one snapshot agree on it. */
#pragma once

#include "findings/findings.h"
#include "hang_detect/analysis.h"

/* Null for one that has no label: it has a name, or only one member. */
const char *mg_labels_name(struct mg_analysis *analysis, const struct mg_comm *comm);
bool mg_labels_apply_to(const struct mg_comm *comm);

/* Fills the `labels` of each finding and of the description, from their text. */
void mg_labels_explain(struct mg_analysis *analysis, struct mg_findings *findings);
