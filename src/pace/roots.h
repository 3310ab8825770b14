/* Follows the sampled waits to the ranks at which they end. Monitor or offline. */
#pragma once

#include "base/rankset.h"
#include "snapshot/model/snapshot.h"

/* The busiest of a set of ranks that wait for each other, and those that wait for them, directly
   or through others. */
struct mg_root {
    struct mg_rankset holders, waiters;
    float holders_waiting; /* their mean share */
    float lost; /* the waiters' waiting beyond that, as a share of the whole job's time */
};

enum { MG_MOST_ROOTS = 3 };

struct mg_roots {
    struct mg_root all[MG_MOST_ROOTS]; /* the costliest first */
    size_t count;
};

/* How the ranks' shares of waiting are spread. */
struct mg_spread {
    size_t ranks; /* with a known share */
    float least, median;
};

/* `waiting` has a share for each of the job's ranks, by index. */
struct mg_spread mg_spread_of(const struct mg_job *job, const float *waiting);

/* Whether the least lies further below the median than chance would put it. */
bool mg_spread_is_uneven(struct mg_spread spread, double samples);

/* With `lately`, goes by the ranks' recent waits and not by those of the whole run. */
struct mg_roots mg_roots_find(struct mg_arena *arena, const struct mg_job *job,
                              const float *waiting, double samples, bool lately);

/* How much the rank waited at this site, in a unit that suits only a comparison with its others. */
static inline uint64_t mg_share_weight(const struct mg_site_share *share, bool lately)
{
    return lately ? share->recent_ms : share->waited_ms;
}
