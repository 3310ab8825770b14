/* Counts live MPI objects by the line that made them. Application thread, under the lock. */
#include "interpose/objects/origins.h"

#include "interpose/objects/map.h"
#include "interpose/objects/recorder.h"

static struct mg_map by_site = MG_MAP_EMPTY(by_site);
static struct mg_node nodes[MG_RECORD_ORIGINS];
static uint32_t used;

/* A full table reuses the entry of a line whose objects have all been freed. */
static uint32_t claim_slot(void)
{
    if (used < MG_RECORD_ORIGINS) {
        mg_record->mpi.origins_used = ++used;
        return used - 1;
    }
    uint32_t slot = 0;
    while (slot < MG_RECORD_ORIGINS && mg_record->origins[slot].live > 0)
        slot++;
    if (slot < MG_RECORD_ORIGINS)
        mg_map_remove(&by_site, &nodes[slot]);
    return slot;
}

struct mg_origin *mg_origin_add(enum mg_resource resource, uint64_t site, unsigned call)
{
    static struct mg_origin nowhere;
    uint64_t key = site * MG_RESOURCES + resource;
    const struct mg_node *node = mg_map_find(&by_site, key);
    uint32_t slot = node ? (uint32_t)(node - nodes) : claim_slot();

    if (slot == MG_RECORD_ORIGINS)
        return &nowhere;
    struct mg_origin *origin = &mg_record->origins[slot];
    if (!node) {
        *origin = (struct mg_origin){ .site = site,
                                      .call = (uint16_t)call,
                                      .resource = (uint8_t)resource };
        mg_map_add(&by_site, &nodes[slot], key);
    }
    origin->live++;
    return origin;
}
