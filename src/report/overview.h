/* Figures about the job as a whole, which every format shows. Monitor or offline. */
#pragma once

#include "report/report.h"

/* Of the ranks' latest resident sizes. */
struct mg_memory_overview {
    size_t ranks_measured;
    uint64_t total_bytes, least_bytes, median_bytes, most_bytes;
    MG_LIST(const struct mg_rank *) notable; /* a few: culprits, the largest, and a typical one */
};

/* Of the known ranks in a set. */
struct mg_load {
    uint64_t mean_calls_per_s;
    uint64_t most_resident_bytes;
};

/* The ranks that an unresolved error blames. */
struct mg_rankset mg_overview_culprits(struct mg_arena *arena, const struct mg_findings *findings);

/* The ranks of each host, by its index. */
struct mg_rankset *mg_overview_host_ranks(struct mg_arena *arena, const struct mg_job *job);

/* The path of the first rank's program, or null. */
const char *mg_overview_program(const struct mg_job *job);

/* The library's name and version with single spaces, where MPICH has tabs; or null. */
const char *mg_overview_mpi_library(struct mg_arena *arena, const struct mg_job *job);

struct mg_memory_overview mg_overview_memory(struct mg_arena *arena,
                                             const struct mg_report *report);

struct mg_load mg_overview_load(const struct mg_job *job, const struct mg_rankset *ranks);

/* All zero if the rank was never measured. */
struct mg_memory_sample mg_overview_latest_sample(const struct mg_rank *rank);

/* Whether a limit of struct mg_process is known and finite. */
static inline bool mg_overview_is_limit(uint64_t limit_bytes)
{
    return limit_bytes != 0 && limit_bytes != UINT64_MAX;
}
