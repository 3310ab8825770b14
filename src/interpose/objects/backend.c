/* Connects a back end to the front library and to the MPI library. Application thread. */
#include "interpose/objects/backend.h"

#include "interpose/entry/entry.h"
#include "rank/plugin.h"
#include "rank/rank.h"

#include <string.h>

void *mg_real[MG_CALLS], *mg_next[MG_CALLS];

MG_HOT_DATA struct mg_abi_requests mg_abi_requests;
MG_HOT_DATA bool mg_backend_is_strict;

static const struct mg_front *front_library;

void *mg_abi_find_data(const char *name)
{
    return front_library->find_data(name);
}

void *mg_backend_layer(unsigned call, void *function)
{
    void *below = mg_next[call];

    if (below)
        mg_next[call] = function;
    return below;
}

static void *find_real(unsigned call)
{
    const char *name = mg_call_name(call) + strlen("MPI_");
    char symbol[64];

    stpcpy(stpcpy(symbol, "PMPI_"), name);
    void *found = front_library->find_function(symbol);
    if (found || call % MG_FORMS != MG_FORM_PERSISTENT)
        return found;
    stpcpy(stpcpy(symbol, "PMPIX_"), name); /* Open MPI 4's persistent collectives */
    return front_library->find_function(symbol);
}

static void *bind_call(unsigned call)
{
    return mg_real[call] ? mg_wrapper_find(call) : NULL;
}

const struct mg_backend *mg_backend_start(const struct mg_front *front)
{
    static const struct mg_backend backend = { bind_call, mg_call_has_seen_init };

    if (strcmp(front->version, MG_VERSION) != 0 || front->record_bytes != sizeof(struct mg_record))
        return NULL;
    front_library = front;
    mg_backend_is_strict = mg_rank_options()->check == MG_CHECK_STRICT;
    mg_tables_are_shared = mg_backend_is_strict; /* until MPI_Init has set a thread level */
    mg_abi_requests =
        (struct mg_abi_requests){ MPI_REQUEST_NULL, mg_abi_find_data("ompi_request_empty") };
    for (unsigned call = 0; call < MG_CALLS; call++)
        if (mg_call_exists(call))
            mg_next[call] = mg_real[call] = find_real(call);
    mg_places_start();
    mg_errors_install();
    mg_alloc_mem_install();
    return &backend;
}
