/* Fast requests: a fast path posts them, and they stay here until a fast path completes them.
   Application thread.

   The hash of a handle gives its slot, both in private memory and in the record. A fast request
   holds no reference to its communicator, and only a compact entry for its operation. Other code
   must therefore move it to the general table (requests.h) before it uses the request, or changes
   anything that the request points to. */
#pragma once

#include "interpose/objects/abi.h"
#include "interpose/objects/recorder.h"

struct mg_fast_request {
    MPI_Request handle; /* 0 in a free slot */
    const struct mg_route *route;
    struct mg_fast_request *next; /* in the list mg_fast_awaited */
    struct mg_compact_request *published;
};

#pragma GCC visibility push(hidden)
extern struct mg_fast_request mg_fast_requests[1 << MG_FAST_REQUESTS_BITS];
extern struct mg_fast_request mg_fast_requests_end; /* a free slot that ends a list */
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

/* Call this before the first fast request is posted. */
void mg_fast_requests_open(void);

/* These move one request, or all, to the general table. Hold the tables' lock. */
void mg_fast_requests_move_out(struct mg_fast_request *fast_request);
void mg_fast_requests_clear(void);
