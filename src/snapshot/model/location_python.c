/* Lines of Python as locations. Monitor or offline. */
#include "snapshot/model/location_python.h"

#include "base/hash.h"

#include <string.h>

uint64_t mg_locations_add_python(struct mg_arena *arena, struct mg_locations *table,
                                 const struct mg_python_source *line)
{
    static const enum mg_owner owners[] = { [MG_PYTHON_PROGRAM] = MG_OWNER_APPLICATION,
                                            [MG_PYTHON_PACKAGE] = MG_OWNER_LIBRARY,
                                            [MG_PYTHON_STANDARD] = MG_OWNER_RUNTIME,
                                            [MG_PYTHON_MPI] = MG_OWNER_MPI };
    struct mg_source source = { line->function, line->file, line->line };
    uint64_t hash = mg_hash_bytes(source.line, source.file, strlen(source.file) + 1);
    struct mg_location location = {
        .id = mg_hash_bytes(hash, source.function, strlen(source.function)) | 1,
        .owner = owners[mg_python_origin_of(source.file)],
        .sources = { .items = &source, .count = 1 },
    };

    /* See mg_python_localise. */
    if (strcmp(source.function, "?") == 0)
        source.function = NULL;
    mg_locations_merge(arena, table, &location);
    return location.id;
}
