/* Moves parked requests to the general table. Application thread, under the tables' lock. */
#include "interpose/parking.h"

#include "interpose/requests.h"

/* The invalid handle 0 must not be found in its place, the first, so that holds one from elsewhere.
 */
struct mg_parked mg_parking[1 << MG_PARKING_BITS] = { { .handle = (MPI_Request)1 } };
MG_HOT_DATA struct mg_parked mg_parking_end;

static bool is_open;

void mg_parking_open(void)
{
    for (size_t i = 0; !is_open && i < MG_LENGTH(mg_parking); i++)
        mg_parking[i].shown = &mg_record->shorthand.requests[i];
    is_open = true;
}

void mg_parking_move_out(struct mg_parked *parked)
{
    MPI_Request handle = parked->handle;

    const struct mg_route *route = parked->route;
    struct mg_op op =
        mg_shorthand_expand(&mg_record->shorthand, parked->shown->order, parked->shown->seq);

    mg_parking_vacate(parked);
    mg_request_follow(handle, &op, route->comm, route->channel, route->flags,
                      mg_shorthand_posted(op.order));
}

void mg_parking_clear(void)
{
    for (size_t i = 1; is_open && i < MG_LENGTH(mg_parking); i++)
        if (mg_parking[i].handle)
            mg_parking_move_out(&mg_parking[i]);
}
