/* Loads a snapshot file as the table of sections says, trusting nothing in it. Monitor or offline.

   A file is unpacked into a job of its own, and joins the real job only when all of it has passed
   the checks. A section that repeats the previous one of its tag shares that one's memory. */
#include "snapshot/file/load.h"

#include "snapshot/file/sections.h"

#include <inttypes.h>

enum { LEAST_RANKS_FOR_OWN_ARENAS = 4096 };

static const char misplaced[] = "is damaged: its sections are out of order";

bool mg_loading_require(struct mg_loading *loading, bool holds, const char *refusal)
{
    if (!holds && !loading->refusal)
        loading->refusal = refusal;
    return holds;
}

bool mg_loading_afford(struct mg_loading *loading, size_t count, size_t item_bytes)
{
    loading->loaded_bytes += count * item_bytes;
    return mg_loading_require(loading, loading->loaded_bytes <= MG_SNAPSHOT_MOST_LOADED_BYTES,
                              "is refused: it would unpack to more than 1 GiB");
}

static struct mg_arena *arena_for(struct mg_loading *loading, const struct mg_section_type *type)
{
    struct mg_job *job = loading->job;

    if (type->flags & MG_SECTION_COPIED)
        return &loading->reader.arena;
    if (!(type->flags & MG_SECTION_OWN_ARENA) ||
        loading->file.world_size <= LEAST_RANKS_FOR_OWN_ARENAS)
        return &job->arena;
    if (!job->section_arenas) {
        job->arena.dependent = job->section_arenas =
            MG_NEW(&job->arena, struct mg_arena, mg_section_count);
        for (size_t i = 1; i < mg_section_count; i++)
            job->section_arenas[i - 1].dependent = &job->section_arenas[i];
    }
    return &job->section_arenas[type - mg_sections];
}

/* Returns the section's checked items, or null if they are too many. */
static void *take_items(struct mg_loading *loading, const struct mg_section_type *type)
{
    const struct mg_section *section = &loading->section;
    bool is_text = type->shape == MG_SHAPE_TEXT || type->shape == MG_SHAPE_TEXTS;
    size_t count = section->count, item_bytes = is_text ? 1 : type->item_bytes;

    /* Shared items cost nothing more, unless each owner gets a copy later. */
    if ((!section->repeated || type->flags & MG_SECTION_COPIED) &&
        !mg_loading_afford(loading, count, item_bytes))
        return NULL;
    if (section->repeated)
        return loading->latest[section->tag];

    /* A text gets one more byte, in case the file lacks its null. */
    char *items = mg_arena_alloc(arena_for(loading, type), count + is_text, item_bytes);
    mg_section_copy(section, items, count, item_bytes);
    for (size_t i = 0; type->check && i < count; i++)
        mg_loading_require(loading, type->check(items + i * item_bytes), MG_SNAPSHOT_IMPOSSIBLE);
    return loading->latest[section->tag] = items;
}

/* Appends a zeroed item to the list. Returns null if the file is refused instead. */
static void *append(struct mg_loading *loading, const struct mg_section_type *type,
                    struct mg_any_list *list)
{
    if (!(type->flags & MG_SECTION_COUNTED)) {
        /* Doubling a list in an arena takes up to four times its size. */
        if (!mg_loading_afford(loading, 4, type->item_bytes))
            return NULL;
        list->items = mg_arena_grow(arena_for(loading, type), list->items, list->count,
                                    &list->capacity, type->item_bytes);
    } else if (!mg_loading_require(loading, list->count < list->capacity, MG_SNAPSHOT_IMPOSSIBLE)) {
        return NULL;
    } else if (list->count == 0) {
        if (!mg_loading_afford(loading, list->capacity, type->item_bytes))
            return NULL;
        list->items = mg_arena_alloc(arena_for(loading, type), list->capacity, type->item_bytes);
    }
    return (char *)list->items + list->count++ * type->item_bytes;
}

static void load_object(struct mg_loading *loading, const struct mg_object_codec *codec,
                        void *object)
{
    const struct mg_section *section = &loading->section;
    union mg_stored_object stored;

    if (!object)
        return;
    if (section->item_bytes < codec->stored_bytes)
        memset(&stored, 0, sizeof stored);
    mg_section_copy(section, &stored, 1, codec->stored_bytes);
    mg_loading_require(loading, codec->load(object, &stored), MG_SNAPSHOT_IMPOSSIBLE);
    loading->latest[section->tag] = object;
    loading->opened_at[section->tag] = ++loading->object_count;
}

/* The latest object with this tag, or null if its owner has been followed by another since. */
static void *open_object(const struct mg_loading *loading, enum mg_object_tag tag)
{
    return loading->opened_at[tag] > loading->opened_at[mg_sections[tag].owner]
               ? loading->latest[tag]
               : NULL;
}

static void load_into(struct mg_loading *loading, const struct mg_section_type *type, void *owner)
{
    void *field = mg_section_field(type, owner);
    struct mg_any_list *list = field;

    if (type->load) {
        type->load(loading, owner);
    } else if (type->shape == MG_SHAPE_OBJECTS) {
        load_object(loading, type->codec, append(loading, type, list));
    } else if (type->shape == MG_SHAPE_TEXTS) {
        const char **text = append(loading, type, list);
        if (text)
            *text = take_items(loading, type);
    } else if (type->shape == MG_SHAPE_LIST) {
        list->items = take_items(loading, type);
        list->count = list->items ? loading->section.count : 0;
    } else {
        *(mg_any_pointer *)field = take_items(loading, type);
    }
}

static void load_section(struct mg_loading *loading)
{
    const struct mg_section_type *type = &mg_sections[loading->section.tag];

    if (loading->section.tag == MG_STORED_JOB) {
        mg_loading_require(loading, loading->object_count == 0, misplaced);
        load_object(loading, type->codec, &loading->file);
        return;
    }
    void *owner = open_object(loading, type->owner);
    if (mg_loading_require(loading, owner, misplaced))
        load_into(loading, type, owner);
}

static const char *check_header(struct mg_arena *arena, const void *contents, size_t bytes)
{
    struct mg_stored_header header = { 0 };
    size_t magic_bytes = bytes < sizeof header.magic ? bytes : sizeof header.magic;

    if (bytes == 0)
        return "is empty";
    memcpy(&header, contents, bytes < sizeof header ? bytes : sizeof header);
    if (memcmp(header.magic, MG_SNAPSHOT_MAGIC, magic_bytes) != 0)
        return "is not an mpiguard snapshot";
    if (header.format > MG_SNAPSHOT_FORMAT)
        return mg_arena_printf(arena,
                               "has snapshot format %" PRIu32 ", from a newer mpiguard; "
                               "this one reads up to format %d",
                               header.format, MG_SNAPSHOT_FORMAT);
    if (bytes > MG_SNAPSHOT_MOST_FILE_BYTES)
        return "is larger than the 1 GiB that a snapshot may have";
    if (bytes < sizeof header || header.body_bytes > bytes - sizeof header)
        return "is truncated";
    if (header.format == 0 || header.reserved != 0 || header.body_bytes != bytes - sizeof header ||
        header.checksum !=
            mg_snapshot_checksum((const char *)contents + sizeof header, header.body_bytes))
        return "is damaged: its checksum does not match";
    return NULL;
}

static const char *check_same_job(struct mg_job *job, const struct mg_job *file)
{
    int32_t world_size = file->world_size;

    if (job->id && file->id && strcmp(job->id, file->id) != 0)
        return mg_arena_printf(&job->arena, "belongs to job %s", file->id);

    /* A host whose ranks never learned the job's size stores 0. */
    if (job->world_size > 0 && world_size > 0 && job->world_size != world_size)
        return mg_arena_printf(&job->arena, "belongs to a job of %" PRId32 " ranks, not %" PRId32,
                               world_size, job->world_size);
    return NULL;
}

/* The arena keeps every outgrown array, so the list grows in long steps and reaches the job's full
   size early. It does not start at that size, which a damaged file may have made up. */
static void reserve_ranks(struct mg_job *job, size_t more)
{
    enum { GROWTH = 8 };
    size_t needed = job->ranks.count + more, capacity = GROWTH * needed;
    size_t world_size = (size_t)job->world_size;

    if (needed <= job->ranks.capacity || more == 0)
        return;
    if (GROWTH * capacity > world_size)
        capacity = needed <= world_size ? world_size : needed + needed / 4;

    struct mg_rank *ranks = MG_NEW(&job->arena, struct mg_rank, capacity);
    if (job->ranks.count > 0)
        memcpy(ranks, job->ranks.items, job->ranks.count * sizeof *ranks);
    job->ranks.items = ranks;
    job->ranks.capacity = capacity;
}

/* Of each section that the job itself owns, the first file that has it counts. */
static void join_own_sections(struct mg_job *job, const struct mg_job *file)
{
    for (const struct mg_section_type *type = mg_sections; type < mg_sections + mg_section_count;
         type++) {
        bool is_pointer = type->shape == MG_SHAPE_TEXT || type->shape == MG_SHAPE_STRUCT;
        mg_any_pointer *field = mg_section_field(type, job); /* a list begins with a pointer too */

        if (type->owner == MG_STORED_JOB && type->shape != MG_SHAPE_OBJECTS && !*field)
            memcpy(field, mg_section_field(type, file),
                   is_pointer ? sizeof *field : sizeof(struct mg_any_list));
    }
}

static void join_job(struct mg_job *job, const struct mg_job *file)
{
    uint32_t first_host = (uint32_t)job->hosts.count;

    if (first_host == 0)
        job->check = file->check;
    if (file->timeout_ms > job->timeout_ms) /* under `auto` each host learns its own */
        job->timeout_ms = file->timeout_ms;
    if (job->world_size <= 0)
        job->world_size = file->world_size;
    join_own_sections(job, file);
    if (!job->id)
        job->id = "";

    MG_EACH (host, file->hosts)
        *MG_PUSH(&job->arena, job->hosts) = *host;
    reserve_ranks(job, file->ranks.count);
    MG_EACH (rank, file->ranks) {
        job->ranks.items[job->ranks.count] = *rank;
        job->ranks.items[job->ranks.count++].host += first_host;
    }
    MG_EACH (location, file->locations.all)
        if (location->id != 0)
            mg_locations_merge(&job->arena, &job->locations, location);
}

const char *mg_snapshot_merge(struct mg_job *job, const void *contents, size_t bytes)
{
    struct mg_loading loading = { .job = job,
                                  .refusal = check_header(&job->arena, contents, bytes) };

    if (loading.refusal)
        return loading.refusal;
    loading.reader.at = (const uint8_t *)contents + sizeof(struct mg_stored_header);
    loading.reader.end = (const uint8_t *)contents + bytes;
    while (!loading.refusal && loading.reader.at < loading.reader.end) {
        loading.refusal = mg_section_read(&loading.reader, &loading.section);
        if (!loading.refusal && loading.section.tag != 0)
            load_section(&loading);
    }
    mg_loading_require(&loading, loading.object_count > 0, misplaced);
    mg_loading_require(&loading, mg_sections_check_indices(&loading.file), MG_SNAPSHOT_IMPOSSIBLE);
    if (!loading.refusal)
        loading.refusal = check_same_job(job, &loading.file);
    if (!loading.refusal)
        join_job(job, &loading.file);
    mg_arena_free(&loading.reader.arena);
    return loading.refusal;
}
