/* Builds a report from a round's findings and the finding log. Monitor or offline. */
#pragma once

#include "archive/finding_log.h"
#include "inspect/inspect.h"

/* Loads a round and finds its verdict. `inspector` adds symbols, and may be null. */
bool mg_compose_round(struct mg_report *report, struct mg_store *store, const char *round,
                      struct mg_inspector *inspector);

/* Whether the log's latest round has every rank of the job. */
bool mg_compose_knows_all_ranks(const struct mg_finding_log *log, struct mg_store *store);

/* Copies from the log whether the finding is resolved, its duration and its first summary. */
void mg_compose_apply(struct mg_findings *findings, struct mg_finding *finding,
                      const struct mg_finding_log_entry *entry);

/* Applies the log to the findings of `round`, and adds those of earlier rounds that still belong in
   the report. */
void mg_compose_history(struct mg_report *report, const char *round,
                        const struct mg_finding_log *log, struct mg_store *store,
                        struct mg_inspector *inspector);

/* Writes one file. Returns 0 or an errno value. */
int mg_compose_render(const struct mg_report *report, struct mg_store *store, const char *name,
                      bool (*render)(FILE *, const struct mg_report *));

/* Writes report.txt, and then report.json. Returns 0 or an errno value. */
int mg_compose_write(struct mg_report *report, struct mg_store *store);

/* The first finding with this key, or null. */
struct mg_finding *mg_compose_find(const struct mg_findings *findings, uint64_t key);
