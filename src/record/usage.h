/* Misuse of MPI that a rank found in itself.
   Plain data, shared by records and snapshots. */
#ifndef MG_RECORD_USAGE_H
#define MG_RECORD_USAGE_H

#include "record/visitor.h"

struct mg_usage {
    uint64_t used;
};

/* Whether there is anything to keep in a snapshot. */
bool mg_usage_is_used(const struct mg_usage *usage);

/* Makes an untrusted copy safe to use: counts in range, strings terminated. */
void mg_usage_sanitize(struct mg_usage *usage);

/* Replaces each code address of a sanitized copy with its location id. */
void mg_usage_locate(struct mg_usage *usage, mg_locate_fn *locate, void *context);

#endif
