/* The state of loading one file, for the sections that load themselves. Monitor or offline. */
#pragma once

#include "snapshot/file/format.h"

#define MG_SNAPSHOT_IMPOSSIBLE "is damaged: it holds an impossible value"

struct mg_loading {
    struct mg_job *job; /* its arena takes all that outlasts the loading */
    struct mg_job file; /* the file's contents, until they join the job */

    struct mg_section_reader reader; /* its arena is the scratch memory */
    struct mg_section section;       /* the one being loaded */
    const char *refusal;             /* the first reason to refuse the file, or null */
    size_t loaded_bytes;

    void *latest[MG_SNAPSHOT_MOST_TAGS];     /* by tag: what its latest section became */
    size_t opened_at[MG_SNAPSHOT_MOST_TAGS]; /* by tag: `object_count` after its latest object */
    size_t object_count;

    int32_t latest_peer_base; /* of the latest channels */
    MG_LIST(struct mg_channel) scratch_channels;
};

/* Returns `holds`. If that is false, the file will be refused. */
bool mg_loading_require(struct mg_loading *loading, bool holds, const char *refusal);

/* Call before each allocation, so that a small file cannot claim a lot of memory. Returns false if
   the file has reached its limit. */
bool mg_loading_afford(struct mg_loading *loading, size_t count, size_t item_bytes);
