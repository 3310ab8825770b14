/* Turns the sites of one record into locations with callers. Monitor or offline. */
#pragma once

#include "record/paths.h"
#include "snapshot/reader/address_map.h"

/* Set the first three fields and leave the rest zero. Its memory is the map's. */
struct mg_site_reader {
    struct mg_job *job;
    struct mg_address_map *map;
    const struct mg_paths *paths; /* may be changing or damaged */

    /* Many calls share a site, and many paths share a frame. */
    MG_LIST(uint64_t) ids;
    struct mg_idmap sites, frames; /* the position in `ids`, counted from 1 */
};

/* The location id of a site, which is a path or a return address; 0 for 0. `call` was made there.
 */
uint64_t mg_sites_read(struct mg_site_reader *reader, uint64_t site, uint16_t call);
