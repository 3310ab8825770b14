/* The table of locations, and the choice of what to show of them. Monitor or offline. */
#include "snapshot/model/location.h"

#include <inttypes.h>
#include <string.h>

const struct mg_location *mg_locations_find(const struct mg_locations *table, uint64_t id)
{
    uint32_t number = mg_idmap_get(&table->index, id);

    return number ? &table->all.items[number - 1] : NULL;
}

struct mg_location *mg_locations_intern(struct mg_arena *arena, struct mg_locations *table,
                                        uint64_t id)
{
    uint32_t *number = mg_idmap_at(arena, &table->index, id);

    if (*number == 0) {
        MG_PUSH(arena, table->all)->id = id;
        *number = (uint32_t)table->all.count;
    }
    return &table->all.items[*number - 1];
}

/* Hosts differ in which debug files they have, and in how much time they had to read them. */
static int detail_of(const struct mg_location *location)
{
    if (location->sources.count == 0)
        return 0;
    return location->sources.items[0].file ? 2 : 1;
}

void mg_locations_merge(struct mg_arena *arena, struct mg_locations *table,
                        const struct mg_location *location)
{
    const struct mg_location *known = mg_locations_find(table, location->id);

    if (known && detail_of(known) >= detail_of(location))
        return;

    struct mg_location copy = *location;
    copy.module = mg_arena_text(arena, location->module);
    copy.build_id = mg_arena_text(arena, location->build_id);
    copy.sources.items = MG_NEW(arena, struct mg_source, location->sources.count);
    copy.sources.capacity = 0;
    for (size_t i = 0; i < location->sources.count; i++) {
        const struct mg_source *source = &location->sources.items[i];
        copy.sources.items[i] =
            (struct mg_source){ mg_arena_text(arena, source->function),
                                mg_arena_text(arena, source->file), source->line };
    }
    *mg_locations_intern(arena, table, copy.id) = copy;
}

static bool same_text(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

bool mg_locations_same_address(const struct mg_locations *table, uint64_t a, uint64_t b)
{
    const struct mg_location *first = mg_locations_find(table, a);
    const struct mg_location *second = mg_locations_find(table, b);

    if (a == b || !first || !second)
        return a == b;
    return first->offset == second->offset && (same_text(first->build_id, second->build_id) ||
                                               same_text(first->module, second->module));
}

bool mg_locations_same_line(const struct mg_locations *table, uint64_t a, uint64_t b)
{
    if (a == b)
        return true;
    const struct mg_source *first = mg_locations_source(table, a);
    const struct mg_source *second = mg_locations_source(table, b);
    return first->line && first->line == second->line && same_text(first->file, second->file);
}

bool mg_locations_is_application(const struct mg_locations *table, uint64_t id)
{
    const struct mg_location *location = mg_locations_find(table, id);

    return location && location->owner == MG_OWNER_APPLICATION;
}

uint64_t mg_locations_pick(const struct mg_locations *table, const uint64_t *frames, size_t count,
                           uint64_t fallback)
{
    uint64_t in_library = 0;

    for (size_t i = 0; i < count; i++) {
        const struct mg_location *location = mg_locations_find(table, frames[i]);
        if (!location)
            continue;
        if (location->owner == MG_OWNER_APPLICATION)
            return frames[i];
        if (location->owner == MG_OWNER_LIBRARY && in_library == 0)
            in_library = frames[i];
    }
    return in_library ? in_library : fallback;
}

bool mg_locations_is_system_header(const char *file)
{
    static const char *const prefixes[] = { "/usr/include/", "/usr/lib/", "/usr/lib64/",
                                            "/usr/local/include/" };
    static const char *const parts[] = { "/include/c++/",  "/lib/gcc/",        "/lib/clang/",
                                         "/include/bits/", "/include/boost/",  "/sysroot/usr/",
                                         "/ompi/mpi/cxx/", "/include/mpicxx.h" };

    for (size_t i = 0; file && i < MG_LENGTH(prefixes); i++)
        if (strncmp(file, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    for (size_t i = 0; file && i < MG_LENGTH(parts); i++)
        if (strstr(file, parts[i]))
            return true;
    return false;
}

const struct mg_source *mg_locations_source(const struct mg_locations *table, uint64_t id)
{
    static const struct mg_source unknown;
    const struct mg_location *location = mg_locations_find(table, id);

    if (!location || location->sources.count == 0)
        return &unknown;
    MG_EACH (source, location->sources)
        if (!mg_locations_is_system_header(source->file))
            return source;
    return &location->sources.items[location->sources.count - 1];
}

const char *mg_locations_phrase(struct mg_arena *arena, const struct mg_locations *table,
                                uint64_t id)
{
    const struct mg_location *location = mg_locations_find(table, id);
    const struct mg_source *source = mg_locations_source(table, id);

    if (source->file && source->line)
        return mg_arena_printf(arena, "%s:%" PRIu32, basename(source->file), source->line);
    if (!location || !location->module)
        return "an unknown place";
    if (strstr(location->module, "/mpi4py/"))
        return "an unknown line of Python";
    if (location->owner == MG_OWNER_RUNTIME && strstr(basename(location->module), "python3"))
        return "the Python interpreter";
    return mg_arena_printf(arena, "%s+0x%" PRIx64, basename(location->module), location->offset);
}
