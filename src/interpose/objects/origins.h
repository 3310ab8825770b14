/* Counts live MPI objects by the line that made them. Application thread, under the lock. */
#pragma once

#include "rank/context.h"
#include "record/comm.h"

/* Never null. If the table is full, it returns a dummy entry. */
struct mg_origin *mg_origin_add(enum mg_resource resource, uint64_t site, unsigned call);

/* Accepts null. */
static inline void mg_origin_remove(struct mg_origin *origin)
{
    if (origin)
        origin->live--;
}
