/* Finds stored reports for `mpiguard list`, and reads the head of each. Offline. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct mg_list_texts {
    MG_LIST(const char *) all;
};

/* Its texts are plain, and null where the report does not say. */
struct mg_list_entry {
    const char *folder;
    const char *damage; /* why it cannot be read; then only `folder` and `time` are set */
    time_t time;
    const char *job_id, *user, *program;
    int64_t ranks;
    struct mg_list_texts kinds; /* of all findings, the cause first */
    const char *summary;        /* of the cause, as are the rest */
    struct mg_list_texts hosts; /* of the culprits */
    bool resolved;
};

struct mg_list_entries {
    MG_LIST(struct mg_list_entry) all;
};

/* Adds the reports at or below `path`. Returns 0, or an errno value if `path` cannot be read. */
int mg_list_find(struct mg_arena *arena, const char *path, struct mg_list_entries *entries);
