/* Reads, compares and words call paths. Monitor or offline. */
#include "snapshot/model/path.h"

#include "base/hash.h"
#include "calls/calls.h"

#include <inttypes.h>
#include <string.h>

enum { LONGEST_NAME = 60 };

static const struct mg_source blank;

static bool has_line(const struct mg_source *source)
{
    return source->file && source->line;
}

static bool is_readable(const struct mg_path_level *frame)
{
    return has_line(frame->source) || frame->source->function;
}

static uint64_t key_of(const struct mg_location *location, const struct mg_source *source)
{
    const char *text = has_line(source) ? source->file : location->module ? location->module : "";
    const char *name = basename(text);

    return mg_hash_bytes(has_line(source) ? source->line : ~location->offset, name, strlen(name));
}

static void add_frames(struct mg_path *path, const struct mg_location *location,
                       const struct mg_source *home)
{
    size_t count = location->sources.count;

    for (size_t i = 0; i < (count ? count : 1) && path->count < MG_PATH_MOST_FRAMES; i++) {
        const struct mg_source *source = count ? &location->sources.items[i] : &blank;

        /* Templates of the standard library nest deeply, and would fill the path. */
        if (i + 1 < count && mg_locations_is_system_header(source->file))
            continue;
        if (home && (source == home || !count))
            path->home = path->count;
        path->frames[path->count++] =
            (struct mg_path_level){ location, source, key_of(location, source) };
    }
}

void mg_path_read_stack(const struct mg_locations *table, const uint64_t *frames, size_t count,
                        uint64_t id, struct mg_path *path)
{
    const struct mg_location *home = mg_locations_home(table, id);

    path->count = path->home = 0;
    for (size_t i = 0; i < count; i++) {
        const struct mg_location *location = mg_locations_find(table, frames[i]);
        bool is_home = location == home && home;

        if (is_home)
            home = NULL; /* it recurs in a recursion */
        if (is_home || (location && location->owner <= MG_OWNER_LIBRARY))
            add_frames(path, location, is_home ? mg_locations_source(table, id) : NULL);
    }
    if (path->home + 1 < path->count &&
        mg_source_is_fortran_main(path->frames[path->count - 1].source))
        path->count--;
}

void mg_path_read(const struct mg_locations *table, uint64_t id, struct mg_path *path)
{
    const struct mg_location *site = mg_locations_find(table, id);
    uint64_t frames[1 + MG_LOCATION_MOST_CALLERS] = { id };
    size_t count = 1;

    for (; site && count <= site->callers.frames.count; count++)
        frames[count] = site->callers.frames.items[count - 1];
    mg_path_read_stack(table, frames, count, id, path);
}

uint64_t mg_path_key(const struct mg_locations *table, uint64_t id)
{
    struct mg_path path;
    uint64_t key = 0;

    mg_path_read(table, id, &path);
    for (size_t i = 0; i < path.count; i++)
        key = mg_hash_extend(key, path.frames[i].key);
    return path.count ? key : id;
}

bool mg_path_reads_as(const struct mg_locations *table, uint64_t a, uint64_t b)
{
    return a == b || (mg_locations_source(table, a)->line == mg_locations_source(table, b)->line &&
                      mg_path_key(table, a) == mg_path_key(table, b));
}

size_t mg_path_shown(const struct mg_path *path)
{
    for (size_t distance = 0; distance < path->count; distance++) {
        if (distance <= path->home && is_readable(&path->frames[path->home - distance]))
            return path->home - distance;
        if (path->home + distance < path->count &&
            is_readable(&path->frames[path->home + distance]))
            return path->home + distance;
    }
    return path->home;
}

static size_t common_from(const struct mg_path *a, size_t i, const struct mg_path *b, size_t j)
{
    size_t count = 0;

    while (i + count < a->count && j + count < b->count &&
           a->frames[i + count].key == b->frames[j + count].key)
        count++;
    return count;
}

size_t mg_path_common(const struct mg_path *a, const struct mg_path *b)
{
    return common_from(a, 0, b, 0);
}

static bool are_in_one_function(const struct mg_path_level *a, const struct mg_path_level *b)
{
    const char *first = a->source->function, *second = b->source->function;

    return first && second && strcmp(first, second) == 0;
}

/* Whether the callers of two frames agree, as far as both are known. A path may lack its outer
   end, so where one has no caller left the frames themselves must be in one function. */
static bool have_same_callers(const struct mg_path *a, size_t i, const struct mg_path *b, size_t j)
{
    size_t common = common_from(a, i + 1, b, j + 1);
    bool reaches_end = i + 1 + common == a->count || j + 1 + common == b->count;

    return reaches_end && (common > 0 || are_in_one_function(&a->frames[i], &b->frames[j]));
}

size_t mg_path_parting(const struct mg_path *path, const struct mg_path *other)
{
    size_t common = mg_path_common(path, other);

    if (common == path->count || common == other->count)
        return path->count;
    for (size_t i = common; i < path->count; i++)
        for (size_t j = common; j < other->count; j++)
            if (path->frames[i].key != other->frames[j].key && have_same_callers(path, i, other, j))
                return i;
    return common;
}

const char *mg_path_place(struct mg_arena *arena, const struct mg_location *location,
                          const struct mg_source *source)
{
    if (has_line(source))
        return mg_arena_printf(arena, "%s:%" PRIu32, basename(source->file), source->line);
    if (!location || !location->module)
        return "an unknown place";

    /* An offset in the Python interpreter or in mpi4py would help nobody. */
    bool in_binding = strstr(location->module, "/mpi4py/");
    bool in_interpreter =
        location->owner == MG_OWNER_RUNTIME && strstr(basename(location->module), "python3");
    if ((in_binding || in_interpreter) &&
        (location->callee == MG_CALL_Finalize || location->callee == MG_CALL_Abort))
        return "the end of the script";
    if (in_binding || in_interpreter)
        return in_binding ? "an unknown line of Python" : "the Python interpreter";
    return mg_arena_printf(arena, "%s+0x%" PRIx64, basename(location->module), location->offset);
}

/* The arguments of a C++ template can run to hundreds of characters. */
static const char *name_of(struct mg_arena *arena, const char *function)
{
    if (strlen(function) <= LONGEST_NAME)
        return function;

    char *name = mg_arena_text(arena, function), *end = name;
    for (int depth = 0; *function; function++) {
        depth -= *function == '>' && depth > 0;
        if (depth == 0)
            *end++ = *function;
        depth += *function == '<';
    }
    *end = '\0';
    return name;
}

const char *mg_path_level_phrase(struct mg_arena *arena, const struct mg_path_level *frame)
{
    const char *place = mg_path_place(arena, frame->location, frame->source);

    if (has_line(frame->source) || !frame->source->function ||
        frame->location->owner > MG_OWNER_LIBRARY)
        return place;
    if (frame->location->owner == MG_OWNER_LIBRARY)
        return name_of(arena, frame->source->function);
    return mg_arena_printf(arena, "%s (%s)", name_of(arena, frame->source->function), place);
}

/* The function that a frame has called. C++ reaches a lambda through frames of its own library. */
static const char *callee_of(const struct mg_path *path, size_t frame, size_t innermost)
{
    while (frame-- > innermost) {
        const struct mg_source *source = path->frames[frame].source;

        if (!source->function || !(strncmp(source->function, "std::", 5) == 0 ||
                                   strncmp(source->function, "operator()", 10) == 0 ||
                                   strstr(source->function, "{lambda")))
            return source->function;
    }
    return NULL;
}

const char *mg_path_route_inwards(struct mg_arena *arena, const struct mg_path *path, size_t shown)
{
    const char *function = callee_of(path, shown, 0);

    return function ? mg_arena_printf(arena, "through %s", name_of(arena, function)) : NULL;
}

/* The name of a library's routine is not enough if the other path runs through it too. */
static const char *name_parting(struct mg_arena *arena, const struct mg_path_level *frame,
                                const struct mg_path *other)
{
    const char *phrase = mg_path_level_phrase(arena, frame);
    bool is_bare = frame->location->owner == MG_OWNER_LIBRARY && !has_line(frame->source);

    for (size_t i = 0; is_bare && other && i < other->count; i++)
        if (other->frames[i].key != frame->key && are_in_one_function(frame, &other->frames[i]))
            return mg_arena_printf(arena, "%s (%s)", phrase,
                                   mg_path_place(arena, frame->location, frame->source));
    return phrase;
}

/* A compiler may give a part of a function a frame of its own, as for an OpenMP region. That frame
   has the more telling line, unless the other path shares it, as in a recursion. */
static size_t enter_parts(const struct mg_path *path, size_t frame, size_t shown,
                          const struct mg_path *other)
{
    for (; frame > shown + 1 && are_in_one_function(&path->frames[frame], &path->frames[frame - 1]);
         frame--)
        for (size_t i = 0; other && i < other->count; i++)
            if (other->frames[i].key == path->frames[frame - 1].key)
                return frame;
    return frame;
}

const char *mg_path_route(struct mg_arena *arena, const struct mg_path *path, size_t shown,
                          const struct mg_path *other)
{
    size_t parting = other ? mg_path_parting(path, other) : path->count;

    if (parting == path->count && shown + 1 < path->count && is_readable(&path->frames[shown + 1]))
        parting = shown + 1;
    if (parting == shown || parting == path->count ||
        (parting < shown && mg_locations_is_system_header(path->frames[parting].source->file)))
        return mg_path_route_inwards(arena, path, shown);

    parting = enter_parts(path, parting, shown, other);
    const char *from = name_parting(arena, &path->frames[parting], other);
    if (parting < shown)
        return mg_arena_printf(arena, "through %s", from);

    const struct mg_source *caller = path->frames[parting].source;
    const char *via = callee_of(path, parting, shown + 1);
    if (via)
        return mg_arena_printf(arena, "via %s from %s", name_of(arena, via), from);
    if (has_line(caller) && caller->function && parting + 1 < path->count)
        return mg_arena_printf(arena, "from %s (%s)", from, name_of(arena, caller->function));
    return mg_arena_printf(arena, "from %s", from);
}

const char *mg_locations_phrase(struct mg_arena *arena, const struct mg_locations *table,
                                uint64_t id)
{
    struct mg_path path;

    mg_path_read(table, id, &path);
    return path.count ? mg_path_level_phrase(arena, &path.frames[mg_path_shown(&path)])
                      : mg_path_place(arena, NULL, &blank);
}

const char *mg_path_phrase(struct mg_arena *arena, const struct mg_locations *table, uint64_t id,
                           uint64_t other_id)
{
    const char *place = mg_locations_phrase(arena, table, id);
    struct mg_path path, other;

    mg_path_read(table, id, &path);
    mg_path_read(table, other_id, &other);
    const char *route = mg_path_route(arena, &path, mg_path_shown(&path), &other);
    return route ? mg_arena_printf(arena, "%s %s", place, route) : place;
}
