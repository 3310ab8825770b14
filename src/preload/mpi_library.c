/* Recognises the process's MPI library and loads the back end for its ABI. Application thread. */
#include "preload/mpi_library.h"

#include "fortran_shims/sentinels.h"
#include "preload/symbols.h"
#include "record/session.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

/* Every MPI has it, and no tool has a reason to replace it. */
#define ANCHOR "PMPI_Group_compare"

static void *anchor;
static void *library;
static const struct mg_backend *backend;
static char trouble[512] = "this MPI library is not one that mpiguard knows";

static void *find_function(const char *name)
{
    void *found = dlsym(RTLD_NEXT, name);

    return found ? found : dlsym(library, name);
}

/* The global scope comes first: a copy relocation puts the live object in the executable. */
static void *find_data(const char *name)
{
    void *found = dlsym(RTLD_DEFAULT, name);

    return found ? found : dlsym(library, name);
}

/* Not its dependencies: a layer that translates between ABIs has another MPI among those. */
static void *library_defines(const char *name)
{
    void *found = dlsym(library, name);

    return found && mg_symbols_path_at(found) == mg_symbols_path_at(anchor) ? found : NULL;
}

static const char *detect_abi(void)
{
    int (*get_abi_version)(int *, int *) = library_defines("PMPI_Abi_get_version");
    int major = 0, minor = 0;

    /* A library with an ABI of its own may have the function too, and answers -1. */
    if (get_abi_version && get_abi_version(&major, &minor) == 0 && major > 0)
        return major == 1 ? "abi" : NULL;
    if (library_defines("ompi_mpi_comm_world"))
        return "openmpi";
    return library_defines("MPIR_Dup_fn") ? "mpich" : NULL;
}

static void load_backend(void)
{
    static const struct mg_front front = { MG_VERSION, sizeof(struct mg_record), find_function,
                                           find_data };
    char name[64], path[PATH_MAX];

    library = mg_symbols_open(mg_symbols_path_at(anchor));
    const char *abi = library ? detect_abi() : NULL;
    if (!abi)
        return;
    snprintf(name, sizeof name, "mpiguard/backend-%s.so", abi);
    if (!mg_session_locate(name, path, sizeof path)) {
        snprintf(trouble, sizeof trouble, "cannot tell where the back end %s is", name);
        return;
    }
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    mg_backend_start_fn *start = module ? dlsym(module, "mg_backend_start") : NULL;
    if (!start) {
        snprintf(trouble, sizeof trouble, "cannot load the back end for this MPI: %s", dlerror());
        return;
    }
    backend = start(&front);
    if (!backend) {
        snprintf(trouble, sizeof trouble, "the back end %s is from another version of mpiguard",
                 name);
    } else if (mg_session_options()->sentinels == MG_SENTINELS_TRANSLATE) {
        mg_sentinel_learn(RTLD_DEFAULT);
        mg_sentinel_learn(library);
    }
}

const struct mg_backend *mg_mpi_library_backend(const void *caller)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (!__atomic_load_n(&anchor, __ATOMIC_ACQUIRE)) {
        void *found = mg_symbols_find(ANCHOR, caller);
        if (!found)
            return NULL;
        __atomic_store_n(&anchor, found, __ATOMIC_RELEASE);
    }
    pthread_once(&once, load_backend);
    return backend;
}

void mg_mpi_library_warn_unguarded(void)
{
    mg_session_warn_once("backend", "%s; the job runs unguarded", trouble);
}
