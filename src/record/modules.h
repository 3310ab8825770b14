/* The modules that a rank has loaded, kept in its record so that addresses still mean something
   after it has died. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

enum { MG_MODULES_MOST = 288, MG_MODULES_PATH_BYTES = 21 * 1024, MG_BUILD_ID_BYTES = 20 };

struct mg_module {
    uint64_t start, end; /* of all its segments, in the process */
    uint64_t bias;       /* an address in the process less the same address in the file */
    uint64_t file_stamp; /* stands in for a missing build id; 0 if unknown or not needed */
    uint32_t path_at;    /* index in `paths` */
    uint32_t build_id_bytes;
    uint8_t build_id[MG_BUILD_ID_BYTES]; /* the start of a longer one */
};

/* In load order, so the program comes first and a full table loses only the latest plug-ins. */
struct mg_modules {
    uint32_t version; /* odd while the table is being rewritten */
    uint32_t count;
    struct mg_module entries[MG_MODULES_MOST];
    char paths[MG_MODULES_PATH_BYTES];
};

_Static_assert(sizeof(struct mg_modules) <= 40 * 1024, "every rank pays for this table");

/* Takes the build id from the contents of a PT_NOTE segment, if it has one. Any context. */
void mg_modules_take_build_id(struct mg_module *module, const void *notes, size_t bytes,
                              size_t alignment);

/* Changes whenever the file is rebuilt. Never 0. Any context. */
uint64_t mg_modules_file_stamp(const struct stat *file);
