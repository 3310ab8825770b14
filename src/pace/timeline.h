/* The hosts' intervals on one axis, and shares of time along it. Monitor or offline.

   Hosts have no common clock. But their snapshots are taken at nearly the same moment, so their
   intervals are laid out backwards from there. Shares are fractions of 1. */
#pragma once

#include "base/rankset.h"
#include "snapshot/model/snapshot.h"

/* For a rank or a time of which there is no sample. */
#define MG_SHARE_UNKNOWN (-1.0F)

struct mg_timeline {
    const struct mg_job *job;
    size_t count; /* of intervals; 0 if nothing was sampled */
    double duration_ms;
    double durations_ms[MG_PACE_INTERVALS], samples[MG_PACE_INTERVALS];
    double calls[MG_PACE_INTERVALS]; /* by all ranks */
};

/* A share for each interval. */
struct mg_series {
    float shares[MG_PACE_INTERVALS];
};

/* The intervals from `first` up to, but without, `end`. */
struct mg_time_window {
    size_t first, end;
};

/* The axis is that of the host which was sampled for longest. */
struct mg_timeline mg_timeline_of(const struct mg_job *job);

/* The shortest window at the end that lasts this long, or else the whole run. */
struct mg_time_window mg_timeline_latest(const struct mg_timeline *timeline, double duration_ms);

/* Sums one of the timeline's arrays. */
double mg_window_sum(struct mg_time_window window, const double *values);

/* The mean share of waiting of these ranks. */
struct mg_series mg_timeline_series(const struct mg_timeline *timeline,
                                    const struct mg_rankset *ranks);

float mg_timeline_mean(const struct mg_timeline *timeline, const struct mg_series *series,
                       struct mg_time_window window);

/* Gives each of the job's ranks, by index, its share of waiting in the last `duration_ms`. */
void mg_timeline_waiting(const struct mg_job *job, double duration_ms, float *waiting);

/* The standard deviation of a share that was measured with so many samples. */
double mg_share_deviation(double share, double samples);
