/* Checks buffers against the variables that the program declared, by inquiries to the monitor.
   Application thread, without the tables' lock. */
#pragma once

#include "strict/tracking/call.h"

/* Reports a variable whose type does not fit. Returns by how many bytes the region runs past its
   variable, and then fills in `variable` if that is still to be reported. */
struct mg_variable {
    char text[96]; /* "the variable 'edge' of 32 bytes"; or empty */
};

uint64_t mg_declared_check(struct mg_checked_call *call, const struct mg_region *region,
                           int parameter, bool is_on_heap, struct mg_variable *variable);

/* Whether the source text shows that it does not matter to these calls whose message each receives.
   They posted and completed some receives, in this order. */
bool mg_declared_ignores_source(const uint64_t *sites, size_t count);
