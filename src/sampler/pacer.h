/* Samples where the time of one host's ranks goes, and keeps the host's intervals. Monitor, or
   offline for the capture. */
#pragma once

#include "snapshot/model/snapshot.h"

struct mg_watch;

/* Times are on the job's clock. Plain data; all zero is ready for use. */
struct mg_pacer {
    uint64_t due_ms; /* of the next sample */
    uint64_t sampled_ms, reviewed_ms, faded_ms;
    uint64_t duration_ms;     /* of all intervals */
    uint64_t squared_weights; /* of the last interval's samples */
    uint32_t count;
    uint32_t is_thorough; /* a summary is wanted */
    struct mg_interval intervals[MG_PACE_INTERVALS];
};

/* Samples every rank if that is due. */
void mg_pacer_step(struct mg_watch *watch);

/* Gives the job's one host its intervals. */
void mg_pacer_capture(const struct mg_pacer *pacer, struct mg_job *job);
