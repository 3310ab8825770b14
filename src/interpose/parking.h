/* Holds the requests that shortcuts post, until a shortcut completes them. Application thread.

   A handle has one place, by its hash, in private memory and in the record alike. A parked request
   has no reference to its communicator and no whole operation. Whatever else needs it, or is about
   to change what it rests on, first has it moved to the general table of requests.h. */
#ifndef MG_INTERPOSE_PARKING_H
#define MG_INTERPOSE_PARKING_H

#include "interpose/abi.h"
#include "interpose/recorder.h"

struct mg_parked {
    MPI_Request handle; /* 0 in a free place */
    const struct mg_route *route;
    struct mg_parked *next; /* among those that one call awaits */
    struct mg_short_request *shown;
};

#pragma GCC visibility push(hidden)
extern struct mg_parked mg_parking[1 << MG_PARKING_BITS];
extern struct mg_parked mg_parking_end; /* a free place that ends a list */
#pragma GCC visibility pop

MG_INLINE struct mg_parked *mg_parking_place(MPI_Request handle)
{
    return &mg_parking[((uint32_t)MG_WORD(handle) * 0x9e3779b1U) >> (32 - MG_PARKING_BITS)];
}

MG_INLINE void mg_parking_vacate(struct mg_parked *parked)
{
    parked->handle = 0;
    parked->shown->order = 0;
}

/* Before the first request is parked. */
void mg_parking_open(void);

/* These two move requests to the general table, and want the tables' lock. */
void mg_parking_move_out(struct mg_parked *parked);
void mg_parking_clear(void);

#endif
