/* Moves fast requests to the general table. Application thread, under the tables' lock. */
#include "interpose/cache/fast_requests.h"

#include "interpose/objects/requests.h"

/* Handle 0 is invalid and would hash to slot 0. An empty slot 0 therefore holds a value that hashes
   elsewhere, so that a look-up of 0 misses. */
struct mg_fast_request mg_fast_requests[1 << MG_FAST_REQUESTS_BITS] = { { .handle =
                                                                              (MPI_Request)1 } };
MG_HOT_DATA struct mg_fast_request mg_fast_requests_end;

static bool is_open;

void mg_fast_requests_open(void)
{
    for (size_t i = 0; !is_open && i < MG_LENGTH(mg_fast_requests); i++)
        mg_fast_requests[i].published = &mg_record->compact.requests[i];
    is_open = true;
}

void mg_fast_requests_move_out(struct mg_fast_request *fast_request)
{
    MPI_Request handle = fast_request->handle;

    const struct mg_route *route = fast_request->route;
    struct mg_op op = mg_compact_expand(&mg_record->compact, fast_request->published->order,
                                        fast_request->published->seq);

    mg_fast_requests_vacate(fast_request);
    mg_request_follow(handle, &op, route->comm, route->channel, route->flags,
                      mg_compact_posted(op.order));
}

void mg_fast_requests_clear(void)
{
    for (size_t i = 1; is_open && i < MG_LENGTH(mg_fast_requests); i++)
        if (mg_fast_requests[i].handle)
            mg_fast_requests_move_out(&mg_fast_requests[i]);
}
