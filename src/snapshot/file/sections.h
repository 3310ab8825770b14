/* The sections that a snapshot file can have. Monitor or offline.

   One table describes them all. The writer and the loader know a section only by its row, so a new
   section is a new row: docs/snapshot-format.md has the steps. */
#pragma once

#include "snapshot/file/format.h"

/* The type of the field that holds a section's data in memory. */
enum mg_shape {
    MG_SHAPE_TEXT = 1, /* const char *, or null */
    MG_SHAPE_STRUCT,   /* a pointer to one struct, or null */
    MG_SHAPE_LIST,     /* an MG_LIST of structs or numbers */
    MG_SHAPE_TEXTS,    /* an MG_LIST of texts; each is a section of its own */
    MG_SHAPE_OBJECTS,  /* an MG_LIST of objects; each is a section, followed by those it owns */
};

enum mg_section_flag {
    /* For a rank of a huge job that is stored without its history: */
    MG_SECTION_HISTORY = 1 << 0,     /* leave the section out */
    MG_SECTION_LATEST_ONLY = 1 << 1, /* store only its last item */

    /* The analyses read this section of every rank, many times over. In a large job it gets an
       arena of its own, so that one rank's items lie next to the next rank's. */
    MG_SECTION_OWN_ARENA = 1 << 2,

    /* It is copied when the file joins the job, so until then it lives in scratch memory. */
    MG_SECTION_COPIED = 1 << 3,

    /* The owner has set the list's `capacity`, and the objects must never move. */
    MG_SECTION_COUNTED = 1 << 4,
};

/* Converts an object between memory and its stored struct. */
struct mg_object_codec {
    size_t stored_bytes;
    void (*store)(const void *object, union mg_stored_object *stored);

    /* `object` is zeroed. Returns false if a stored value is impossible. */
    bool (*load)(void *object, const union mg_stored_object *stored);
};

extern const struct mg_object_codec mg_job_codec, mg_host_codec, mg_rank_codec, mg_thread_codec,
    mg_location_codec, mg_source_codec;

struct mg_loading;

struct mg_section_type {
    enum mg_object_tag owner;
    enum mg_shape shape;       /* 0 for a tag that is not in use */
    size_t offset, item_bytes; /* of the field in the owner's struct, and of one item in memory */
    unsigned flags;            /* enum mg_section_flag */

    /* Makes a loaded item safe to use, or returns false to refuse the file. Null if any bytes are
       safe. */
    bool (*check)(void *item);

    const struct mg_object_codec *codec; /* of an object */

    /* For a section whose items differ between memory and the file; otherwise null. */
    void (*write)(struct mg_section_writer *writer, unsigned tag, const void *owner);
    void (*load)(struct mg_loading *loading, void *owner);
};

/* By tag. An owner's sections are written in this order. */
extern const struct mg_section_type mg_sections[];
extern const unsigned mg_section_count;

/* Checks the indices that lead from one section of a loaded file to another. */
bool mg_sections_check_indices(const struct mg_job *file);

/* Any MG_LIST. */
struct __attribute__((may_alias)) mg_any_list {
    void *items;
    size_t count, capacity;
};

/* The pointer in the field of a text or a struct. */
typedef void *__attribute__((may_alias)) mg_any_pointer;

static inline void *mg_section_field(const struct mg_section_type *type, const void *owner)
{
    return (char *)owner + type->offset;
}
