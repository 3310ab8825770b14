/* Gives a built job the samples of a run, for tests of the analyses of its pace. */
#pragma once

#include "job_builder.h"

enum { BUILD_INTERVALS = 60 };

/* A job that has moved for BUILD_INTERVALS intervals, with ten samples a second. Every rank has
   made 100 calls a second, and has waited `percent` of the time. No wait has a site yet. */
struct mg_job *build_paced_job(int32_t world_size, int32_t ranks_per_host, uint64_t interval_ms,
                               uint8_t percent);

/* The rank has waited this much from that interval on. */
void build_waiting(struct mg_job *job, int32_t world_rank, size_t first_interval, uint8_t percent);

/* All hosts' calls from that interval on are divided by `factor`. */
void build_slowdown(struct mg_job *job, size_t first_interval, uint64_t factor);

/* Adds a site at which the rank waits. All of a rank's sites weigh the same. */
struct mg_site_share *build_share(struct mg_job *job, int32_t world_rank, struct mg_op op);

/* The rank has just been seen here so many more times, and has run all the time. */
struct mg_sightings *build_sightings(struct mg_job *job, int32_t world_rank, uint64_t location,
                                     uint32_t count);

/* Every rank has died of SIGTERM at one moment. */
void build_time_limit(struct mg_job *job);
