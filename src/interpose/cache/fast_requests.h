/* Holds the requests that shortcuts post, until a shortcut completes them. Application thread.

   A handle has one place, by its hash, in private memory and in the record alike. A parked request
   has no reference to its communicator and no whole operation. Whatever else needs it, or is about
   to change what it rests on, first has it moved to the general table of requests.h. */
#ifndef MG_INTERPOSE_CACHE_FAST_REQUESTS_H
#define MG_INTERPOSE_CACHE_FAST_REQUESTS_H

#include "interpose/objects/abi.h"
#include "interpose/objects/recorder.h"

struct mg_fast_request {
    MPI_Request handle; /* 0 in a free place */
    const struct mg_route *route;
    struct mg_fast_request *next; /* among those that one call awaits */
    struct mg_short_request *published;
};

#pragma GCC visibility push(hidden)
extern struct mg_fast_request mg_fast_requests[1 << MG_FAST_REQUESTS_BITS];
extern struct mg_fast_request mg_fast_requests_end; /* a free place that ends a list */
#pragma GCC visibility pop

MG_INLINE struct mg_fast_request *mg_fast_requests_place(MPI_Request handle)
{
    return &mg_fast_requests[((uint32_t)MG_WORD(handle) * 0x9e3779b1U) >>
                             (32 - MG_FAST_REQUESTS_BITS)];
}

MG_INLINE void mg_fast_requests_vacate(struct mg_fast_request *fast_request)
{
    fast_request->handle = 0;
    fast_request->published->order = 0;
}

/* Before the first request is parked. */
void mg_fast_requests_open(void);

/* These two move requests to the general table, and want the tables' lock. */
void mg_fast_requests_move_out(struct mg_fast_request *fast_request);
void mg_fast_requests_clear(void);

#endif
