/* Stores a job in the snapshot format, as the table of sections says. Monitor or offline. */
#include "snapshot/file/sections.h"

#include "base/hash.h"

enum { MOST_STATES = 64 };

struct writing {
    struct mg_section_writer sections;
    bool is_huge_job;
    bool omits_history;     /* of the rank being written */
    struct mg_idmap states; /* of the ranks that were written with their history */
};

/* Equal for ranks that are at the same calls and have made the same collectives. */
static uint64_t state_of(const struct mg_rank *rank)
{
    uint64_t state = mg_hash_extend(rank->life, rank->phase);

    MG_EACH (thread, rank->threads)
        state = mg_hash_extend(mg_hash_extend(state, thread->activity), thread->call.site);
    MG_EACH (comm, rank->comms) {
        const struct mg_digest *digest = &comm->digest;
        state += mg_hash_extend(digest->seq, digest->operation + digest->size + digest->type);
    }
    return state;
}

/* A million histories would take gigabytes to load, and a report shows one for each state. */
static bool needs_history(struct writing *writing, const struct mg_rank *rank)
{
    if (!writing->is_huge_job || rank->life != MG_LIFE_ALIVE || rank->death ||
        (rank->memory && rank->memory->refused))
        return true;

    uint64_t state = state_of(rank);
    if (mg_idmap_get(&writing->states, state))
        return false;
    if (writing->states.used < MOST_STATES)
        *mg_idmap_at(&writing->sections.arena, &writing->states, state) = 1;
    return true;
}

/* With its null, so that an empty text differs from none. */
static void put_text(struct writing *writing, unsigned tag, const char *text)
{
    if (text)
        mg_section_write(&writing->sections, tag, text, strlen(text) + 1, 1);
}

static void put_object(struct writing *writing, unsigned tag, const void *object);

/* NOLINTNEXTLINE(misc-no-recursion): objects are nested three deep */
static void put_list(struct writing *writing, unsigned tag, const struct mg_any_list *list)
{
    const struct mg_section_type *type = &mg_sections[tag];
    bool latest_only = writing->omits_history && type->flags & MG_SECTION_LATEST_ONLY;
    size_t count = latest_only && list->count > 1 ? 1 : list->count;

    if (count == 0)
        return;
    const char *item = (const char *)list->items + (list->count - count) * type->item_bytes;
    if (type->shape == MG_SHAPE_LIST) {
        mg_section_write(&writing->sections, tag, item, count, type->item_bytes);
        return;
    }
    for (; count > 0; count--, item += type->item_bytes) {
        if (type->shape == MG_SHAPE_TEXTS)
            put_text(writing, tag, *(const char *const *)item);
        else
            put_object(writing, tag, item);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): objects are nested three deep */
static void put_section(struct writing *writing, unsigned tag, const void *owner)
{
    const struct mg_section_type *type = &mg_sections[tag];
    const mg_any_pointer *field = mg_section_field(type, owner);

    if (writing->omits_history && type->flags & MG_SECTION_HISTORY)
        return;
    if (type->write)
        type->write(&writing->sections, tag, owner);
    else if (type->shape == MG_SHAPE_TEXT)
        put_text(writing, tag, *field);
    else if (type->shape == MG_SHAPE_STRUCT)
        mg_section_write(&writing->sections, tag, *field, *field ? 1 : 0, type->item_bytes);
    else
        put_list(writing, tag, mg_section_field(type, owner));
}

/* NOLINTNEXTLINE(misc-no-recursion): objects are nested three deep */
static void put_object(struct writing *writing, unsigned tag, const void *object)
{
    const struct mg_object_codec *codec = mg_sections[tag].codec;
    union mg_stored_object stored;

    if (tag == MG_STORED_RANK)
        writing->omits_history = !needs_history(writing, object);
    codec->store(object, &stored);
    mg_section_write(&writing->sections, tag, &stored, 1, codec->stored_bytes);
    for (unsigned owned = tag + 1; owned < mg_section_count; owned++)
        if (mg_sections[owned].owner == tag)
            put_section(writing, owned, object);
    if (tag == MG_STORED_RANK)
        writing->omits_history = false;
}

bool mg_snapshot_write(FILE *out, const struct mg_job *job)
{
    struct writing writing = { .is_huge_job = job->world_size > MG_SNAPSHOT_FULL_RANKS };
    struct mg_section_writer *writer = &writing.sections;

    put_object(&writing, MG_STORED_JOB, job);

    struct mg_stored_header header = {
        .format = MG_SNAPSHOT_FORMAT,
        .body_bytes = writer->body.count,
        .checksum = mg_snapshot_checksum(writer->body.items, writer->body.count),
    };
    memcpy(header.magic, MG_SNAPSHOT_MAGIC, sizeof header.magic);
    bool written = fwrite(&header, sizeof header, 1, out) == 1 &&
                   fwrite(writer->body.items, writer->body.count, 1, out) == 1 && fflush(out) == 0;
    mg_arena_free(&writer->arena);
    return written;
}
