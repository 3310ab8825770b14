/* Where the whole job's time went: what the summary, `status` and the reports show. A pure function
   of a snapshot; monitor or offline. Shares are fractions of all ranks' time. */
#pragma once

#include "pace/roots.h"
#include "pace/timeline.h"

enum { MG_PROFILE_SITES = 8 };

struct mg_profile_site {
    uint64_t location;
    uint16_t call;
    size_t ranks; /* that were seen there */
    const struct mg_rank *latest_rank;
    double share;
};

struct mg_profile {
    struct mg_timeline timeline;
    size_t ranks; /* that were sampled; if 0, the rest is empty */
    double samples;
    double waiting;
    double error; /* of `waiting`, at 95% confidence, even if all ranks move in step */
    const struct mg_rank *least_waiting, *most_waiting;
    MG_LIST(struct mg_profile_site) sites; /* those that wait most */
    struct mg_roots roots;
    double saving; /* the share of the run that perfect balance would save */
    const struct mg_rank *largest;
    uint64_t total_peak_bytes;
};

struct mg_profile mg_profile_of(struct mg_arena *arena, const struct mg_job *job);

/* The share of their whole run that these ranks have waited, or MG_SHARE_UNKNOWN. */
float mg_profile_waiting(const struct mg_job *job, const struct mg_rankset *ranks);

float mg_profile_rank_waiting(const struct mg_rank *rank);
