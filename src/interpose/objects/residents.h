/* Starts and completes persistent requests without a lock. Application thread.

   At its first start, a persistent request becomes a resident. It then keeps its entry in the
   record while it is inactive, and has a place in an index that needs no lock. In strict mode, and
   when there is no room, it stays an ordinary request of the table.

   MPI lets one thread at a time start or complete a request. But others may cancel it or ask about
   its partitions meanwhile, so a resident's flags are atomic. */
#pragma once

#include "interpose/objects/requests.h"

/* Hold the tables' lock for these two. The request to admit must be active. */
void mg_resident_admit(struct mg_tracked *tracked, MPI_Request handle);
void mg_resident_remove(struct mg_tracked *tracked);

/* Null if the request is no resident. */
struct mg_tracked *mg_resident_find(MPI_Request handle);

MG_INLINE uint32_t mg_resident_flags(const struct mg_tracked *tracked)
{
    return __atomic_load_n(&tracked->flags, __ATOMIC_RELAXED);
}

/* Like mg_request_activate. */
void mg_resident_activate(struct mg_tracked *tracked, const struct mg_op *op);

/* Marks an active resident as awaited by the call that `token` names, and returns its flags. */
uint32_t mg_resident_await(struct mg_tracked *tracked, uint64_t token);

/* Ends that wait. Returns false, and does nothing, if the request needs the lock for that. `status`
   is as for mg_request_finish. */
bool mg_resident_release(struct mg_tracked *tracked, bool is_done, const MPI_Status *status);
