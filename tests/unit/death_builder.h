/* Gives the ranks of a built job their deaths. Times are milliseconds from an arbitrary start. */
#pragma once

#include "findings/findings.h"
#include "job_builder.h"

/* The rank has recorded its end on its main thread, and waits for the report. */
struct mg_death *build_death(struct mg_job *job, int32_t world_rank, enum mg_death_kind kind,
                             uint64_t at_ms, uint64_t location);
struct mg_death *build_crash(struct mg_job *job, int32_t world_rank, uint64_t at_ms,
                             uint64_t location);
void build_release(struct mg_job *job, int32_t world_rank, uint64_t at_ms);

/* The rank has gone without a word. A signal of 0 means that its status is unknown. */
void build_kill(struct mg_job *job, int32_t world_rank, int signal_number, uint64_t at_ms,
                enum mg_wave wave);

/* Moves the ranks from `first` on to a new host. */
struct mg_host *build_host(struct mg_job *job, const char *name, int32_t first);

/* The summary, the culprits and every note of each finding that mg_verdict_find makes, as in
   "crash [1] rank 1 crashed ... | a note\n". It lives as long as the job. */
const char *verdict_text(struct mg_job *job);
