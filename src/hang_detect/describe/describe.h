/* The parts of mg_hang_describe that have files of their own. Monitor or offline. */
#pragma once

#include "hang_detect/describe/places.h"

/* Fills `messages`, the culprits' first. `culprit` has a flag for each rank. */
void mg_describe_queues(struct mg_analysis *analysis, const bool *culprit,
                        struct mg_findings *findings);

/* Fills `histories` for the first few of the sorted places. */
void mg_describe_histories(struct mg_analysis *analysis, const struct mg_rank_places *places,
                           struct mg_findings *findings);
