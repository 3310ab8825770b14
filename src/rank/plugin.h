/* How the front library and a back end meet. Needs no mpi.h. Application thread. */
#pragma once

#include "base/compiler.h"

#include <stdbool.h>
#include <stddef.h>

struct mg_front {
    /* A back end of another build would misread the record. */
    const char *version;
    size_t record_bytes;

    /* The MPI library's definition of a symbol, never a stub; null if it has none. */
    void *(*find_function)(const char *name);
    void *(*find_data)(const char *name);
};

struct mg_backend {
    /* The wrapper for a call, or null if it needs none or the library lacks it. */
    void *(*bind)(unsigned call);

    /* Whether MPI_Init or its like has come through a wrapper. */
    bool (*has_seen_init)(void);
};

/* The back end's one export. Returns null if it does not belong to this front library. */
typedef const struct mg_backend *mg_backend_start_fn(const struct mg_front *front);
MG_EXPORT mg_backend_start_fn mg_backend_start;
