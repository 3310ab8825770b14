/* How a rank ended, as far as it could say.
   Plain data, shared by records and snapshots. */
#ifndef MG_RECORD_DEATH_H
#define MG_RECORD_DEATH_H

#include "record/visitor.h"

struct mg_death {
    uint64_t used;
};

/* Whether there is anything to keep in a snapshot. */
bool mg_death_is_used(const struct mg_death *death);

/* Makes an untrusted copy safe to use: counts in range, strings terminated. */
void mg_death_sanitize(struct mg_death *death);

/* Replaces each code address of a sanitized copy with its location id. */
void mg_death_locate(struct mg_death *death, mg_locate_fn *locate, void *context);

#endif
