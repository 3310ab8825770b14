/* The call paths by which two ranks have reached the collectives of one communicator. Monitor or
   offline.

   A route is a path with its MPI call. Correct programs also match calls from different paths: a
   master's with its workers', or a root's with the others'. Such partners count as one route. */
#pragma once

#include "hang_detect/matching/comms.h"

/* One rank's calls by a route. */
struct mg_route_use {
    const struct mg_site_total *example; /* null if it has made none */
    uint64_t count, first_seq, last_seq;
};

struct mg_route {
    struct mg_route_use uses[2];
    uint16_t call;
    bool by_root, by_others;  /* who has used it last, if the call has a root */
    bool answers_many;        /* it has taken over more than the partner of its first call */
    struct mg_route *partner; /* that has taken over its uses, or null */
};

struct mg_routes {
    struct mg_arena arena;
    const struct mg_locations *locations;
    MG_LIST(struct mg_route *) all;
    struct mg_idmap index;
};

/* Free the arena when done. */
struct mg_routes mg_routes_list(const struct mg_job *job, const struct mg_rank *ranks[2],
                                uint64_t comm_id);

/* The route of a call. One that the site totals lack is added, without uses. */
struct mg_route *mg_routes_find(struct mg_routes *routes, uint64_t site, uint16_t call);

/* For two routes whose calls have matched: joins them if only roots use one, and only the other
   members the other. */
void mg_routes_join_branches(struct mg_route *a, struct mg_route *b);

/* The side that alone has used the route, or -1. */
static inline int mg_route_owner(const struct mg_route *route)
{
    return !route->uses[0].example == !route->uses[1].example ? -1 : !route->uses[0].example;
}
