/* The hosts' intervals on one axis, and shares of time along it. Monitor or offline. */
#include "pace/timeline.h"

#include <math.h>

enum { PERCENT = 100 };

/* Waiting and the time in which it was observed, for each interval. */
struct sums {
    double waited[MG_PACE_INTERVALS], seen[MG_PACE_INTERVALS];
};

static size_t interval_count(const struct mg_host *host)
{
    return host->intervals.count <= MG_PACE_INTERVALS ? host->intervals.count : 0;
}

/* Adds amounts for the host's intervals to those for the axis, as far as they overlap. */
static void spread(const struct mg_timeline *timeline, const struct mg_host *host,
                   const double *amounts, double *sums)
{
    size_t to = timeline->count;
    double room_ms = 0;

    for (size_t from = interval_count(host); from-- > 0;) {
        double duration_ms = (double)host->intervals.items[from].duration_ms;
        for (double left_ms = duration_ms; left_ms > 0 && (room_ms > 0 || to > 0);) {
            if (room_ms <= 0)
                room_ms = timeline->durations_ms[--to];
            double part_ms = left_ms < room_ms ? left_ms : room_ms;
            sums[to] += amounts[from] * part_ms / duration_ms;
            left_ms -= part_ms;
            room_ms -= part_ms;
        }
    }
}

static void take_axis_if_longer(struct mg_timeline *timeline, const struct mg_host *host)
{
    double duration_ms = 0;

    for (size_t i = 0; i < interval_count(host); i++)
        duration_ms += (double)host->intervals.items[i].duration_ms;
    if (duration_ms <= timeline->duration_ms)
        return;
    timeline->duration_ms = duration_ms;
    timeline->count = interval_count(host);
    for (size_t i = 0; i < timeline->count; i++) {
        timeline->durations_ms[i] = (double)host->intervals.items[i].duration_ms;
        timeline->samples[i] = (double)host->intervals.items[i].samples;
    }
}

struct mg_timeline mg_timeline_of(const struct mg_job *job)
{
    struct mg_timeline timeline = { .job = job };

    MG_EACH (host, job->hosts)
        take_axis_if_longer(&timeline, host);
    MG_EACH (host, job->hosts) {
        double calls[MG_PACE_INTERVALS] = { 0 };
        for (size_t i = 0; i < interval_count(host); i++)
            calls[i] = (double)host->intervals.items[i].calls;
        spread(&timeline, host, calls, timeline.calls);
    }
    return timeline;
}

struct mg_time_window mg_timeline_latest(const struct mg_timeline *timeline, double duration_ms)
{
    struct mg_time_window window = { timeline->count, timeline->count };

    while (window.first > 0 && duration_ms > 0)
        duration_ms -= timeline->durations_ms[--window.first];
    return window;
}

double mg_window_sum(struct mg_time_window window, const double *values)
{
    double sum = 0;

    for (size_t i = window.first; i < window.end; i++)
        sum += values[i];
    return sum;
}

static void add_rank(struct sums *sums, const struct mg_host *host, const struct mg_rank_pace *pace)
{
    for (size_t i = 0; i < interval_count(host); i++) {
        double duration_ms = (double)host->intervals.items[i].duration_ms;
        if (pace->waiting[i] <= PERCENT) {
            sums->waited[i] += duration_ms * pace->waiting[i];
            sums->seen[i] += duration_ms * PERCENT;
        }
    }
}

static void flush(const struct mg_timeline *timeline, const struct mg_host *host,
                  struct sums *of_host, struct sums *of_all)
{
    if (!host)
        return;
    spread(timeline, host, of_host->waited, of_all->waited);
    spread(timeline, host, of_host->seen, of_all->seen);
    *of_host = (struct sums){ 0 };
}

struct mg_series mg_timeline_series(const struct mg_timeline *timeline,
                                    const struct mg_rankset *ranks)
{
    const struct mg_job *job = timeline->job;
    const struct mg_host *host = NULL;
    struct sums of_host = { 0 }, of_all = { 0 };

    MG_EACH (span, ranks->spans) {
        for (int32_t world_rank = span->first; world_rank <= span->last; world_rank++) {
            const struct mg_rank *rank = mg_job_rank(job, world_rank);
            if (!rank || !rank->process.pace)
                continue;
            if (host != &job->hosts.items[rank->host])
                flush(timeline, host, &of_host, &of_all);
            host = &job->hosts.items[rank->host];
            add_rank(&of_host, host, rank->process.pace);
        }
    }
    flush(timeline, host, &of_host, &of_all);

    struct mg_series series;
    for (size_t i = 0; i < MG_PACE_INTERVALS; i++)
        series.shares[i] =
            of_all.seen[i] > 0 ? (float)(of_all.waited[i] / of_all.seen[i]) : MG_SHARE_UNKNOWN;
    return series;
}

float mg_timeline_mean(const struct mg_timeline *timeline, const struct mg_series *series,
                       struct mg_time_window window)
{
    double waited_ms = 0, seen_ms = 0;

    for (size_t i = window.first; i < window.end; i++) {
        if (series->shares[i] >= 0) {
            waited_ms += series->shares[i] * timeline->durations_ms[i];
            seen_ms += timeline->durations_ms[i];
        }
    }
    return seen_ms > 0 ? (float)(waited_ms / seen_ms) : MG_SHARE_UNKNOWN;
}

/* How much of each of the host's intervals lies in the latest `duration_ms`. */
struct parts {
    const struct mg_host *host;
    size_t first, end;
    uint64_t ms[MG_PACE_INTERVALS];
};

static void find_parts(struct parts *parts, const struct mg_host *host, double duration_ms)
{
    const double longest_ms = 1e12;
    uint64_t left_ms =
        duration_ms > 0 ? (uint64_t)(duration_ms < longest_ms ? duration_ms : longest_ms) : 0;

    parts->host = host;
    parts->first = parts->end = interval_count(host);
    while (parts->first > 0 && left_ms > 0) {
        uint64_t whole_ms = host->intervals.items[--parts->first].duration_ms;
        left_ms -= parts->ms[parts->first] = whole_ms < left_ms ? whole_ms : left_ms;
    }
}

/* A rank that was seen for less than half of the time cannot be compared with the others. */
static float latest_waiting(const struct parts *parts, const struct mg_rank_pace *pace,
                            double duration_ms)
{
    uint64_t waited = 0, seen_ms = 0;

    for (size_t i = parts->first; pace && i < parts->end; i++) {
        if (pace->waiting[i] <= PERCENT) {
            waited += parts->ms[i] * pace->waiting[i];
            seen_ms += parts->ms[i];
        }
    }
    return (double)seen_ms > duration_ms / 2 ? (float)((double)waited / (double)seen_ms / PERCENT)
                                             : MG_SHARE_UNKNOWN;
}

void mg_timeline_waiting(const struct mg_job *job, double duration_ms, float *waiting)
{
    struct parts parts = { 0 };

    MG_EACH (rank, job->ranks) {
        if (parts.host != &job->hosts.items[rank->host])
            find_parts(&parts, &job->hosts.items[rank->host], duration_ms);
        *waiting++ = latest_waiting(&parts, rank->process.pace, duration_ms);
    }
}

/* With two samples added to each side, so that a share of 0 or 1 is not taken for exact. */
double mg_share_deviation(double share, double samples)
{
    double adjusted = (share * samples + 2) / (samples + 4);

    return sqrt(adjusted * (1 - adjusted) / (samples + 4));
}
