/* A shadow is memory into which MPI writes in place of a pending operation's buffer. Any change to
   the buffer itself is then the program's. The data is copied over when the operation completes.
   Application thread, under the tables' lock. */
#pragma once

#include "strict/tracking/regions.h"

struct mg_shadow;

/* For regions within these bounds. Null if there is no room for it. */
struct mg_shadow *mg_shadows_make(struct mg_bounds bounds);
void mg_shadows_free(struct mg_shadow *shadow);

/* What MPI must be given in place of an address. */
uint64_t mg_shadows_translate(const struct mg_shadow *shadow, uint64_t address);

/* Before MPI may write it. The region's pieces must be known. */
void mg_shadows_fill(struct mg_shadow *shadow, const struct mg_region *region);

/* Afterwards. MPI has surely written the first `written_bytes` of the region. The first gives the
   address of a byte among those that the program has changed, or 0. */
uint64_t mg_shadows_find_change(const struct mg_shadow *shadow, const struct mg_region *region,
                                uint64_t written_bytes);
void mg_shadows_deliver(const struct mg_shadow *shadow, const struct mg_region *region,
                        uint64_t written_bytes);
