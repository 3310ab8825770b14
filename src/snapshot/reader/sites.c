/* Follows the call paths of a record. Monitor or offline. */
#include "snapshot/reader/sites.h"

#include "base/hash.h"

static uint64_t remember(struct mg_site_reader *reader, uint32_t *number, uint64_t id)
{
    *MG_PUSH(&reader->map->arena, reader->ids) = id;
    *number = (uint32_t)reader->ids.count;
    return id;
}

/* `inner` is the frame that this one has called, or 0 if it has made `call`. */
static uint64_t read_frame(struct mg_site_reader *reader, uint64_t address, uint64_t inner,
                           uint16_t call)
{
    uint32_t *number = mg_idmap_at(&reader->map->arena, &reader->frames,
                                   mg_hash_extend(mg_hash_word(address), inner ? inner : call));

    if (*number)
        return reader->ids.items[*number - 1];
    return remember(
        reader, number,
        inner ? mg_address_map_locate_caller(reader->map, reader->job, address - 1, inner - 1)
              : mg_address_map_locate(reader->map, reader->job, address - 1, call));
}

uint64_t mg_sites_read(struct mg_site_reader *reader, uint64_t site, uint16_t call)
{
    if (!mg_site_is_path(site))
        return site ? read_frame(reader, site, 0, call) : 0;

    uint32_t *number = mg_idmap_at(&reader->map->arena, &reader->sites, site << 16 | call);
    if (*number)
        return reader->ids.items[*number - 1];

    uint64_t frames[MG_PATH_DEPTH], inner = 0;
    size_t count = 0;
    for (; site && count < MG_PATH_DEPTH; site = mg_site_caller(reader->paths, site)) {
        uint64_t address = mg_site_address(reader->paths, site);
        if (!address)
            break;
        frames[count++] = read_frame(reader, address, inner, call);
        inner = address;
    }
    return remember(
        reader, number,
        mg_locations_add_site(&reader->job->arena, &reader->job->locations, frames, count));
}
