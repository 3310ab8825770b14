/* Tells a refusal that the program passed over from one that it died of. Signal handler. */
#ifndef MG_MALLOC_GUARD_SEQUEL_H
#define MG_MALLOC_GUARD_SEQUEL_H

#include "record/death.h"
#include "record/memory.h"

/* Whether the rank evidently went on, and died of something else. For one caller at a time. */
bool mg_sequel_is_unrelated(const struct mg_refusal *refusal, const struct mg_death *death,
                            int error_number);

#endif
