/* Format 1 of the snapshot file, which docs/snapshot-format.md describes. Monitor or offline.

   Every later release must open these files: append tags and fields, and never renumber, reorder or
   remove one. A field that an older file lacks reads as zero. The items of lists, and the structs
   of src/record that a rank points to, are stored as they are in memory, under the same rule. */
#pragma once

#include "snapshot/file/file.h"
#include "snapshot/model/check.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian");

#define MG_SNAPSHOT_MAGIC "MGSNAP\r\n"

enum {
    MG_SNAPSHOT_FORMAT = 1,

    MG_SNAPSHOT_MOST_TAGS = 96,       /* that a release may know; no limit of the format */
    MG_SNAPSHOT_MOST_ITEMS = 1 << 16, /* in one section; so also the bytes of a text */
    MG_SNAPSHOT_MOST_SECTION_BYTES = 16 << 20,
    MG_SNAPSHOT_MOST_LOADED_BYTES = 1 << 30, /* what one file may unpack to */
};

struct mg_stored_header {
    char magic[8];
    uint32_t format; /* rises only with a change that an older reader would misread */
    uint32_t reserved;
    uint64_t body_bytes;
    uint64_t checksum; /* mg_snapshot_checksum of the body */
};

/* The tags of the sections that open an object. The table in sections.c has all tags. */
enum mg_object_tag {
    MG_STORED_JOB = 1,
    MG_STORED_HOST = 4,
    MG_STORED_RANK = 7,
    MG_STORED_THREAD = 19,
    MG_STORED_LOCATION = 24,
    MG_STORED_SOURCE = 27,
};

struct mg_stored_job {
    uint64_t timeout_ms;
    int32_t world_size;
    uint32_t check;
};

struct mg_stored_host {
    uint64_t taken_at_ms, oom_kills, cgroup_limit_bytes;
    int32_t ending_signal;
    uint8_t silent, recovered, reserved[2];
};

struct mg_stored_rank {
    uint64_t still_ms, gone_at_ms, calls_per_s;
    uint64_t address_limit_bytes, data_limit_bytes, stack_limit_bytes;
    int32_t world_rank;
    uint32_t host; /* counts the hosts of this file */
    int32_t pid, wait_status;
    uint32_t gaps;
    uint32_t thread_count;
    uint8_t life, phase, thread_level, steady, uses_sessions, reserved[3];
};

struct mg_stored_thread {
    struct mg_op call, second;
    uint64_t progress, still_ms;
    uint32_t tid;
    uint8_t activity, sched, hold, reserved;
};

struct mg_stored_location {
    uint64_t id, offset, file_stamp;
    uint16_t callee;
    uint8_t owner, reserved;
    int32_t inner_distance;
};

struct mg_stored_source {
    uint32_t line;
};

union mg_stored_object {
    struct mg_stored_job job;
    struct mg_stored_host host;
    struct mg_stored_rank rank;
    struct mg_stored_thread thread;
    struct mg_stored_location location;
    struct mg_stored_source source;
};

/* A section is a tag and an array, stored as its difference from the tag's previous array: the
   ranks of a host are much alike. Writer and reader each keep that array as the tag's image. */
struct mg_section_image {
    uint32_t *words; /* zero past the array's end */
    size_t capacity; /* in words */
    size_t count, item_bytes;
};

struct mg_section_writer {
    struct mg_arena arena;
    MG_LIST(uint8_t) body;
    struct mg_section_image images[MG_SNAPSHOT_MOST_TAGS];
};

struct mg_section_reader {
    struct mg_arena arena;
    const uint8_t *at, *end;
    struct mg_section_image images[MG_SNAPSHOT_MOST_TAGS];
};

struct mg_section {
    unsigned tag; /* 0 for one that this release does not know */
    size_t count, item_bytes;
    const void *items; /* until the next section with this tag */
    bool repeated;     /* the array equals the tag's previous one */
};

/* Writes nothing for an empty array. An array that exceeds the limits is cut short. */
void mg_section_write(struct mg_section_writer *writer, unsigned tag, const void *items,
                      size_t count, size_t item_bytes);

/* Returns null, or why the file is refused. */
const char *mg_section_read(struct mg_section_reader *reader, struct mg_section *section);

/* Copies the first `count` items into zeroed memory. Those of another release may be longer or
   shorter than `item_bytes`. */
void mg_section_copy(const struct mg_section *section, void *items, size_t count,
                     size_t item_bytes);

uint64_t mg_snapshot_checksum(const void *body, size_t bytes);
