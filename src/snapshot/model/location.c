/* The table of locations, and the choice of what to show of them. Monitor or offline. */
#include "snapshot/model/location.h"

#include "base/hash.h"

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

/* The loader knows a library by a link, such as libfoo.so.2, and the kernel by its file,
   libfoo.so.2.1. Without a build id, the name before the version must agree as well as the stamp.
 */
static uint64_t identity_of_module(const struct mg_location *location)
{
    const char *name = basename(location->module);

    if (location->build_id)
        return mg_hash_bytes(0, location->build_id, strlen(location->build_id));
    if (location->file_stamp)
        return mg_hash_bytes(location->file_stamp, name, strcspn(name, "."));
    return mg_hash_bytes(1, location->module, strlen(location->module));
}

void mg_locations_unify_modules(struct mg_locations *table)
{
    struct mg_arena scratch = { 0 };
    struct mg_idmap firsts = { 0 };

    for (uint32_t i = 0; i < table->all.count; i++) {
        struct mg_location *location = &table->all.items[i];
        if (!location->module)
            continue;
        uint32_t *first = mg_idmap_at(&scratch, &firsts, identity_of_module(location));
        if (*first)
            location->module = table->all.items[*first - 1].module;
        else
            *first = i + 1;
    }
    mg_arena_free(&scratch);
}

static struct mg_stack copy_callers(struct mg_arena *arena, const uint64_t *frames, size_t count)
{
    count = count < MG_LOCATION_MOST_CALLERS ? count : MG_LOCATION_MOST_CALLERS;
    return (struct mg_stack){ { count ? mg_arena_copy(arena, frames, count * sizeof *frames) : NULL,
                                count, 0 } };
}

void mg_locations_merge(struct mg_arena *arena, struct mg_locations *table,
                        const struct mg_location *location)
{
    const struct mg_location *known = mg_locations_find(table, location->id);

    if (known && detail_of(known) >= detail_of(location))
        return;

    struct mg_location copy = *location;
    copy.callers = copy_callers(arena, copy.callers.frames.items, copy.callers.frames.count);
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

void mg_locations_import(struct mg_arena *arena, struct mg_locations *table,
                         const struct mg_locations *from, uint64_t id)
{
    const struct mg_location *location = mg_locations_find(from, id);

    if (!location)
        return;
    mg_locations_merge(arena, table, location);
    MG_EACH (frame, location->callers.frames) {
        const struct mg_location *caller = mg_locations_find(from, *frame);
        if (caller)
            mg_locations_merge(arena, table, caller);
    }
}

uint64_t mg_locations_add_site(struct mg_arena *arena, struct mg_locations *table,
                               const uint64_t *frames, size_t count)
{
    uint64_t kept[1 + MG_LOCATION_MOST_CALLERS], id = 0;
    size_t kept_count = 0;

    for (size_t i = 0; i < count && kept_count < MG_LENGTH(kept); i++) {
        const struct mg_location *location = mg_locations_find(table, frames[i]);
        if (location && location->owner <= MG_OWNER_LIBRARY) {
            kept[kept_count++] = frames[i];
            id = mg_hash_extend(id, frames[i]) | 1;
        }
    }
    if (kept_count <= 1)
        return kept_count ? kept[0] : count ? frames[0] : 0;

    struct mg_location site = *mg_locations_find(table, kept[0]);
    site.id = id;
    site.callers = (struct mg_stack){ { kept + 1, kept_count - 1, 0 } };
    mg_locations_merge(arena, table, &site);
    return id;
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
    if (!first->module && !second->module) /* lines of Python */
        return mg_locations_same_line(table, a, b);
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

const struct mg_location *mg_locations_home(const struct mg_locations *table, uint64_t id)
{
    const struct mg_location *site = mg_locations_find(table, id);

    if (!site || site->owner == MG_OWNER_APPLICATION)
        return site;
    const struct mg_location *caller = mg_locations_find(
        table, mg_locations_pick(table, site->callers.frames.items, site->callers.frames.count, 0));
    return caller && caller->owner < site->owner && caller->owner <= MG_OWNER_LIBRARY ? caller
                                                                                      : site;
}

bool mg_locations_is_application(const struct mg_locations *table, uint64_t id)
{
    const struct mg_location *location = mg_locations_home(table, id);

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

bool mg_source_is_fortran_main(const struct mg_source *source)
{
    const char *suffix = source->file ? strrchr(source->file, '.') : NULL;

    return suffix && (suffix[1] == 'f' || suffix[1] == 'F') && same_text(source->function, "main");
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
    const struct mg_location *location = mg_locations_home(table, id);

    if (!location || location->sources.count == 0)
        return &unknown;
    MG_EACH (source, location->sources)
        if (!mg_locations_is_system_header(source->file))
            return source;
    return &location->sources.items[location->sources.count - 1];
}
