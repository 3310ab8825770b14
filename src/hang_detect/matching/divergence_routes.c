/* Lists two ranks' routes from their site totals, and joins the partners. Monitor or offline. */
#include "hang_detect/matching/divergence_routes.h"

#include "calls/collective.h"
#include "snapshot/model/path.h"

/* Partners that are first used after an extra or skipped call begin this far apart. */
enum { SLACK = 2 };

struct mg_route *mg_routes_find(struct mg_routes *routes, uint64_t site, uint16_t call)
{
    uint64_t key = mg_hash_extend(mg_path_key(routes->locations, site), call);
    uint32_t *number = mg_idmap_at(&routes->arena, &routes->index, key);

    if (!*number) {
        *MG_PUSH(&routes->arena, routes->all) = mg_arena_copy(
            &routes->arena, &(struct mg_route){ .call = call }, sizeof(struct mg_route));
        *number = (uint32_t)routes->all.count;
    }
    struct mg_route *route = routes->all.items[*number - 1];
    while (route->partner)
        route = route->partner;
    return route;
}

static void add_use(struct mg_route_use *use, struct mg_route_use more)
{
    if (!more.example)
        return;
    if (!use->example || more.first_seq < use->first_seq) {
        use->example = more.example;
        use->first_seq = more.first_seq;
    }
    if (more.last_seq > use->last_seq)
        use->last_seq = more.last_seq;
    use->count += more.count;
}

static void add_totals(struct mg_routes *routes, const struct mg_rank *rank, int side,
                       uint64_t comm_id)
{
    const struct mg_comm *own = mg_rank_comm(rank, comm_id);

    MG_EACH (total, rank->site_totals) {
        if (total->comm_id != comm_id || !own)
            continue;
        struct mg_route *route = mg_routes_find(routes, total->site, total->call);
        add_use(&route->uses[side],
                (struct mg_route_use){ total, total->count, total->first_seq, total->last_seq });
        route->by_root |= total->last_root == own->comm_rank;
        route->by_others |= total->last_root >= 0 && total->last_root != own->comm_rank;
    }
}

static void join(struct mg_route *route, struct mg_route *partner)
{
    for (int side = 0; side < 2; side++) {
        add_use(&partner->uses[side], route->uses[side]);
        route->uses[side] = (struct mg_route_use){ 0 };
    }
    route->partner = partner;
}

void mg_routes_join_branches(struct mg_route *a, struct mg_route *b)
{
    if (a->by_root != a->by_others && b->by_root != b->by_others && a->by_root != b->by_root)
        join(a->by_root ? a : b, a->by_root ? b : a);
}

/* Whether the other rank's calls by `other` may be what matched the calls of `side` by `route`. */
static bool may_have_matched(const struct mg_route *route, int side, const struct mg_route *other)
{
    const struct mg_route_use *mine = &route->uses[side], *theirs = &other->uses[!side];

    return other != route && theirs->example && mg_collectives_match(route->call, other->call) &&
           theirs->first_seq <= mine->first_seq + SLACK &&
           theirs->last_seq + SLACK >= mine->first_seq;
}

/* The two branches of an "if (rank == 0)". Returns the routes that were private before. */
static const bool *join_by_first_call(struct mg_routes *routes)
{
    bool *is_private = MG_NEW(&routes->arena, bool, routes->all.count);
    struct mg_idmap by_first_seq = { 0 };

    for (uint32_t i = 0; i < routes->all.count; i++) {
        const struct mg_route *route = routes->all.items[i];
        is_private[i] = mg_route_owner(route) >= 0;
        if (mg_route_owner(route) == 0)
            *mg_idmap_at(&routes->arena, &by_first_seq, route->uses[0].first_seq) = i + 1;
    }
    MG_EACH (route, routes->all) {
        uint32_t number = mg_route_owner(*route) == 1
                              ? mg_idmap_get(&by_first_seq, (*route)->uses[1].first_seq)
                              : 0;
        if (number && mg_collectives_match((*route)->call, routes->all.items[number - 1]->call))
            join(*route, routes->all.items[number - 1]);
    }
    return is_private;
}

/* A worker may answer many paths of its master from one line. And where the root changes, each rank
   comes by both the root's path and the others'. The partner must have calls to spare, unless
   it is known to answer many paths. */
static struct mg_route *find_partner(const struct mg_routes *routes, const bool *is_private,
                                     const struct mg_route *route)
{
    bool is_roots = route->by_root && !route->by_others;
    int owner = mg_route_owner(route), side = owner == 1;
    struct mg_route *best = NULL;

    for (size_t i = 0; (owner >= 0 || is_roots) && i < routes->all.count; i++) {
        struct mg_route *other = routes->all.items[i];
        bool is_kindred =
            (owner >= 0 && is_private[i]) || (is_roots && other->by_others && !other->by_root);
        bool has_spare = other->answers_many || other->uses[!side].count > other->uses[side].count;

        if (is_kindred && (has_spare || owner < 0) && may_have_matched(route, side, other) &&
            (!best || other->uses[!side].first_seq > best->uses[!side].first_seq))
            best = other;
    }
    return best;
}

struct mg_routes mg_routes_list(const struct mg_job *job, const struct mg_rank *ranks[2],
                                uint64_t comm_id)
{
    struct mg_routes routes = { .locations = &job->locations };

    for (int side = 0; side < 2; side++)
        add_totals(&routes, ranks[side], side, comm_id);

    const bool *is_private = join_by_first_call(&routes);
    for (int pass = 0; pass < 2; pass++) {
        MG_EACH (route, routes.all) {
            struct mg_route *partner =
                (*route)->partner ? NULL : find_partner(&routes, is_private, *route);
            if (partner) {
                partner->answers_many = true;
                join(*route, partner);
            }
        }
    }
    return routes;
}
