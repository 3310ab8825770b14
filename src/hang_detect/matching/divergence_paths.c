/* Finds where the call paths of two ranks' collectives first parted. Monitor or offline.

   After an extra or a skipped call, one rank is ahead of the other in the program, although their
   sequence numbers agree. So the recent calls of the two are slid against each other, until their
   counts by route differ least. If the ranks are then at the same number, they were in step up to
   there. Otherwise the counts that still differ name the route, however long ago it was. */
#include "hang_detect/matching/divergence.h"

#include "hang_detect/matching/divergence_routes.h"
#include "snapshot/model/path.h"

/* One rank's latest collectives, newest first. */
struct window {
    uint64_t entered;
    size_t count;
    const struct mg_op *ops[MG_RECORD_RING];
    struct mg_route *routes[MG_RECORD_RING];
};

/* The ranks are at the same place in the program without their latest `back` calls. */
struct alignment {
    bool found, ambiguous;
    size_t back[2];
    uint64_t distance; /* the sum of the differences in the counts */
};

struct comparison {
    const struct mg_rank **ranks;
    const struct mg_job_comm *comm; /* or null */
    struct mg_routes routes;
    struct window windows[2];
    struct alignment alignment;
};

static void fill_window(struct comparison *comparison, int side, uint64_t comm_id)
{
    const struct mg_rank *rank = comparison->ranks[side];
    const struct mg_comm *own = mg_rank_comm(rank, comm_id);
    struct window *window = &comparison->windows[side];

    window->entered = own ? own->digest.seq : 0;
    for (; window->count < MG_RECORD_RING && window->count < window->entered; window->count++) {
        const struct mg_op *op =
            mg_disagreement_call_at(rank, comm_id, window->entered - window->count);
        if (!op)
            break;
        window->ops[window->count] = op;
    }
}

static bool agree(const struct comparison *comparison, const struct mg_op *a, const struct mg_op *b)
{
    return !comparison->comm || !mg_disagreement_between(comparison->comm, a, b);
}

/* The recent calls show which of a root's branches belongs to which of the others'. */
static void find_routes(struct comparison *comparison)
{
    struct mg_routes *routes = &comparison->routes;
    struct window *windows = comparison->windows;

    for (size_t first = 0; first < windows[0].count; first++) {
        uint64_t second = windows[1].entered - (windows[0].entered - first);
        const struct mg_op *a = windows[0].ops[first];
        const struct mg_op *b = second < windows[1].count ? windows[1].ops[second] : NULL;
        if (b && agree(comparison, a, b))
            mg_routes_join_branches(mg_routes_find(routes, a->site, a->call),
                                    mg_routes_find(routes, b->site, b->call));
    }
    for (struct window *window = windows; window < windows + 2; window++)
        for (size_t i = 0; i < window->count; i++)
            window->routes[i] = mg_routes_find(routes, window->ops[i]->site, window->ops[i]->call);
}

/* How many more calls the first rank has made by the route. 0 if a full table hides that. */
static int64_t excess_of(const struct comparison *comparison, const struct mg_route *route)
{
    for (int side = 0; side < 2; side++)
        if (!route->uses[side].example &&
            (!route->uses[!side].example || comparison->ranks[side]->gaps & MG_GAP_SITE_TOTALS))
            return 0;
    return (int64_t)(route->uses[0].count - route->uses[1].count);
}

static uint64_t magnitude(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

/* Takes one call out of the counts, or with `step` 1 puts it back. Returns the change of the
   distance. */
static uint64_t recount(struct comparison *comparison, int side, size_t back, int step)
{
    struct mg_route *route = comparison->windows[side].routes[back];
    uint64_t before = magnitude(excess_of(comparison, route));

    route->uses[side].count += (uint64_t)step;
    return magnitude(excess_of(comparison, route)) - before;
}

static bool are_alike(const struct comparison *comparison, size_t first, size_t second)
{
    const struct window *windows = comparison->windows;

    return windows[0].routes[first] == windows[1].routes[second] &&
           agree(comparison, windows[0].ops[first], windows[1].ops[second]);
}

/* Of two equal distances, the later place in the program counts. */
static void consider(struct alignment *best, size_t first, size_t second, uint64_t distance)
{
    size_t back = first + second, best_back = best->back[0] + best->back[1];

    if (!best->found || distance < best->distance ||
        (distance == best->distance && back < best_back))
        *best = (struct alignment){ true, false, { first, second }, distance };
    else if (distance == best->distance && back == best_back)
        best->ambiguous = true;
}

static uint64_t aligned_seq(const struct comparison *comparison, int side)
{
    return comparison->windows[side].entered - comparison->alignment.back[side];
}

/* Whether one rank has made all the extra calls, and they account for the whole shift. */
static bool is_clear(const struct comparison *comparison)
{
    uint64_t shift = magnitude((int64_t)(aligned_seq(comparison, 0) - aligned_seq(comparison, 1)));

    return comparison->alignment.found && comparison->alignment.distance == shift;
}

/* Leaves the counts as they were at the best alignment. Ranks with different tasks never have equal
   counts, so a shift that is not clear counts only if the ranks are nowhere in step. */
static void align(struct comparison *comparison)
{
    struct alignment *best = &comparison->alignment, in_step = { 0 };
    const struct window *windows = comparison->windows;
    size_t counts[2] = { comparison->windows[0].count, comparison->windows[1].count };
    uint64_t distance = 0;

    MG_EACH (route, comparison->routes.all)
        distance += magnitude(excess_of(comparison, *route));
    for (size_t first = 0; first < counts[0]; first++) {
        for (size_t second = 0; second < counts[1]; second++) {
            if (are_alike(comparison, first, second)) {
                consider(best, first, second, distance);
                if (windows[0].entered - first == windows[1].entered - second)
                    consider(&in_step, first, second, distance);
            }
            distance += recount(comparison, 1, second, -1);
        }
        for (size_t second = 0; second < counts[1]; second++)
            distance += recount(comparison, 1, second, 1);
        distance += recount(comparison, 0, first, -1);
    }
    if (in_step.found && !is_clear(comparison))
        *best = in_step;
    for (size_t first = best->back[0]; first < counts[0]; first++)
        recount(comparison, 0, first, 1);
    for (size_t second = 0; second < best->back[1]; second++)
        recount(comparison, 1, second, -1);
}

/* The first number after `since` for which the windows have different routes. */
static struct mg_divergence diverge_in_calls(const struct comparison *comparison, uint64_t since)
{
    const struct window *a = &comparison->windows[0], *b = &comparison->windows[1];

    for (size_t first = a->count; first-- > 0;) {
        uint64_t seq = a->entered - first, second = b->entered - seq;
        if (seq > since && seq <= b->entered && second < b->count &&
            a->routes[first] != b->routes[second])
            return (struct mg_divergence){
                MG_DIVERGENCE_CALLS, seq, .may_be_earlier = seq > 1 && !since,
                .calls = { *a->ops[first], *b->ops[second] },
                .rivals = { b->ops[second]->site, a->ops[first]->site }
            };
    }
    return (struct mg_divergence){ 0 };
}

/* Of the paths that both ranks have used equally, the one that follows `site` the furthest from the
   outside. A path that was in use at `seq` is preferred, and then one of `side`. A master's paths
   part from its workers' at once, so its own usual path says more. */
static uint64_t find_rival(const struct comparison *comparison, uint64_t site, int side,
                           uint64_t seq)
{
    const struct mg_locations *locations = comparison->routes.locations;
    struct mg_path path, other;
    size_t least = SIZE_MAX;
    uint64_t rival = 0;

    mg_path_read(locations, site, &path);
    MG_EACH (route, comparison->routes.all) {
        for (int turn = 0; turn < 2 && !excess_of(comparison, *route); turn++) {
            const struct mg_route_use *use = &(*route)->uses[side ^ turn];
            if (!use->example)
                continue;
            mg_path_read(locations, use->example->site, &other);
            size_t parting = mg_path_parting(&path, &other);
            size_t cost = parting + (seq < use->first_seq || seq > use->last_seq ? path.count : 0);
            if (parting < path.count && cost < least) {
                least = cost;
                rival = use->example->site;
            }
        }
    }
    return rival;
}

/* Looks for the earliest route that only one rank has used, unless `divergence` is earlier. */
static void diverge_in_routes(const struct comparison *comparison, struct mg_divergence *divergence)
{
    const struct mg_route *earliest = NULL;
    uint64_t seq = divergence->kind ? divergence->seq + divergence->may_be_earlier : UINT64_MAX;

    MG_EACH (route, comparison->routes.all) {
        int side = mg_route_owner(*route);
        uint64_t first_seq = side < 0 ? UINT64_MAX : (*route)->uses[side].first_seq;
        if (first_seq < seq && first_seq <= comparison->windows[!side].entered &&
            excess_of(comparison, *route)) {
            earliest = *route;
            seq = first_seq;
        }
    }
    if (!earliest)
        return;
    if (divergence->kind && divergence->seq == seq) {
        divergence->may_be_earlier = false;
        return;
    }
    int side = mg_route_owner(earliest);
    *divergence = (struct mg_divergence){ MG_DIVERGENCE_LINE, .seq = seq };
    divergence->calls[side] = mg_divergence_call_of(earliest->uses[side].example, seq);
    divergence->rivals[side] = find_rival(comparison, divergence->calls[side].site, !side, seq);
}

static uint64_t last_use_of(const struct mg_route *route)
{
    const struct mg_route_use *uses = route->uses;

    return uses[0].last_seq > uses[1].last_seq ? uses[0].last_seq : uses[1].last_seq;
}

/* Looks for a route that both ranks have used, but not equally often. If it is still in use, the
   counts mean something only at a clear alignment. */
static void diverge_in_counts(const struct comparison *comparison, struct mg_divergence *divergence)
{
    uint64_t seqs[2] = { aligned_seq(comparison, 0), aligned_seq(comparison, 1) };
    uint64_t now = seqs[0] < seqs[1] ? seqs[0] : seqs[1];
    bool is_sure = is_clear(comparison) && !comparison->alignment.ambiguous;
    const struct mg_route *earliest = NULL;

    MG_EACH (route, comparison->routes.all)
        if (mg_route_owner(*route) < 0 && excess_of(comparison, *route) &&
            (is_sure || last_use_of(*route) + MG_RECORD_RING / 2 < now) &&
            (!earliest || last_use_of(*route) < last_use_of(earliest)))
            earliest = *route;
    if (!earliest)
        return;

    uint64_t seq = last_use_of(earliest) < now ? last_use_of(earliest) : now;
    if (divergence->kind == MG_DIVERGENCE_LINE && divergence->seq <= seq)
        return;
    if (divergence->kind && divergence->seq < seq)
        seq = divergence->seq;
    *divergence = (struct mg_divergence){ MG_DIVERGENCE_COUNTS, seq, .may_be_earlier = true };
    for (int side = 0; side < 2; side++) {
        divergence->calls[side] = mg_divergence_call_of(earliest->uses[side].example, seq);
        divergence->counts[side] = earliest->uses[side].count;
        divergence->rivals[side] = find_rival(comparison, divergence->calls[side].site, side, seq);
    }
}

struct mg_divergence mg_divergence_trace(struct mg_analysis *analysis,
                                         const struct mg_rank *ranks[2], uint64_t comm_id)
{
    struct comparison comparison = { .ranks = ranks,
                                     .comm = mg_comms_find(analysis, ranks[0], comm_id),
                                     .routes = mg_routes_list(analysis->job, ranks, comm_id) };

    fill_window(&comparison, 0, comm_id);
    fill_window(&comparison, 1, comm_id);
    find_routes(&comparison);
    align(&comparison);

    uint64_t seq = aligned_seq(&comparison, 0);
    bool in_step = comparison.alignment.found && seq == aligned_seq(&comparison, 1);
    struct mg_divergence divergence = diverge_in_calls(&comparison, in_step ? seq : 0);
    if (!in_step) {
        diverge_in_routes(&comparison, &divergence);
        diverge_in_counts(&comparison, &divergence);
    }
    mg_arena_free(&comparison.routes.arena);
    return divergence;
}
