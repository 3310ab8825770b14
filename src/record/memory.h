/* A rank's refused allocations and largest holders of memory.
   Plain data, shared by records and snapshots. */
#ifndef MG_RECORD_MEMORY_H
#define MG_RECORD_MEMORY_H

#include "record/visitor.h"

struct mg_memory {
    uint64_t used;
};

/* Whether there is anything to keep in a snapshot. */
bool mg_memory_is_used(const struct mg_memory *memory);

/* Makes an untrusted copy safe to use: counts in range, strings terminated. */
void mg_memory_sanitize(struct mg_memory *memory);

/* Replaces each code address of a sanitized copy with its location id. */
void mg_memory_locate(struct mg_memory *memory, mg_locate_fn *locate, void *context);

#endif
