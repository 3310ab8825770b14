/* Recognises MPI libraries, and starts the back end for one of them. Application thread. */
#include "preload/mpi_library.h"

#include "base/mpi_family.h"
#include "crash/crash.h"
#include "preload/stubs.h"
#include "rank/rank.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

static mg_backend_start_fn *_Atomic starts[MG_FAMILIES];
static const struct mg_backend *_Atomic backend;
static _Atomic bool chosen;
static struct mg_dynamic guarded;
static void *guarded_anchor;
static uint64_t unloads_before_choice;
static char trouble[512];

static void *find_function(const char *name)
{
    return mg_stub_bare_function(&guarded, name);
}

static bool is_core_of(const struct mg_dynamic *module, const void *library)
{
    return mg_mpi_family_of_library(module->soname) && mg_dynamic_needs(library, module);
}

/* The program comes first: a copy relocation puts the live object there. A library may also keep
   its objects in a second one, its core. */
static void *find_data(const char *name)
{
    struct mg_dynamic module;
    void *found = mg_dynamic_by_index(0, &module) ? mg_dynamic_symbol(&module, name) : NULL;

    if (!found)
        found = mg_dynamic_symbol(&guarded, name);
    if (!found && mg_dynamic_find(is_core_of, &guarded, &module))
        found = mg_dynamic_symbol(&module, name);
    return found;
}

/* Without calling it, since the library's constructors may not have run yet. */
static enum mg_family guess_abi(const struct mg_dynamic *library)
{
    enum mg_family by_name = mg_mpi_family_of_library(library->soname);
    struct mg_dynamic core;

    if (mg_dynamic_symbol(library, "ompi_mpi_comm_world"))
        return MG_FAMILY_OPEN_MPI;
    if (mg_dynamic_symbol(library, "MPIR_Dup_fn"))
        return MG_FAMILY_MPICH;
    if (by_name != MG_FAMILY_STANDARD && mg_dynamic_find(is_core_of, library, &core) &&
        !mg_dynamic_is_mpi(&core) && mg_dynamic_symbol(&core, "ompi_mpi_comm_world"))
        return MG_FAMILY_OPEN_MPI;
    return mg_dynamic_symbol(library, "PMPI_Abi_get_version") ? MG_FAMILY_STANDARD
                                                              : MG_FAMILY_UNKNOWN;
}

static enum mg_family detect_abi(const struct mg_dynamic *library)
{
    int (*get_abi_version)(int *, int *) = mg_stub_bare_function(library, "PMPI_Abi_get_version");
    int major = 0, minor = 0;

    /* A library with an ABI of its own may have the function too, and answers -1. */
    if (get_abi_version && get_abi_version(&major, &minor) == 0 && major > 0)
        return major == 1 ? MG_FAMILY_STANDARD : MG_FAMILY_UNKNOWN;
    enum mg_family abi = guess_abi(library);
    return abi == MG_FAMILY_STANDARD ? MG_FAMILY_UNKNOWN : abi;
}

static void load_backend(enum mg_family abi)
{
    static _Atomic bool tried[MG_FAMILIES];
    char name[64], path[PATH_MAX];

    if (abi == MG_FAMILY_UNKNOWN || tried[abi])
        return;
    snprintf(name, sizeof name, "mpiguard/backend-%s.so", mg_mpi_families[abi].back_end);
    if (mg_rank_locate(name, path, sizeof path)) {
        void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        starts[abi] = module ? dlsym(module, "mg_backend_start") : NULL;
        if (!starts[abi])
            snprintf(trouble, sizeof trouble, "cannot load the back end for this MPI: %s",
                     dlerror());
        dlerror(); /* frees the text */
    } else {
        snprintf(trouble, sizeof trouble, "cannot tell where the back end %s is", name);
    }
    tried[abi] = true;
}

void mg_mpi_library_prepare(const struct mg_dynamic *library)
{
    if (!chosen)
        load_backend(guess_abi(library));
}

static void start_backend(const struct mg_dynamic *library, enum mg_family abi)
{
    static const struct mg_front front = { MG_VERSION, sizeof(struct mg_record), find_function,
                                           find_data };
    guarded = *library;
    guarded_anchor = mg_stub_bare_function(library, MG_MPI_ANCHOR);
    unloads_before_choice = mg_dynamic_count_loads().unloads;
    backend = starts[abi](&front);
    if (!backend)
        snprintf(trouble, sizeof trouble, "the back end for %s is from another version of mpiguard",
                 mg_mpi_families[abi].back_end);
    chosen = true;
}

const struct mg_backend *mg_mpi_library_backend(const void *function)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct mg_dynamic library;

    if (!chosen && mg_dynamic_by_address(function, &library)) {
        enum mg_family abi = detect_abi(&library);

        load_backend(abi);
        pthread_mutex_lock(&lock);
        if (!chosen && starts[abi])
            start_backend(&library, abi);
        pthread_mutex_unlock(&lock);
    }
    return mg_mpi_library_holds(function) ? backend : NULL;
}

bool mg_mpi_library_holds(const void *address)
{
    struct mg_dynamic module;

    return backend && mg_dynamic_by_address(address, &module) &&
           mg_stub_bare_function(&module, MG_MPI_ANCHOR) == guarded_anchor;
}

bool mg_mpi_library_was_unloaded(const void *newcomer)
{
    return backend && mg_dynamic_count_loads().unloads != unloads_before_choice &&
           (!mg_mpi_library_holds(guarded_anchor) || mg_mpi_library_holds(newcomer));
}

bool mg_mpi_library_has_seen_init(void)
{
    const struct mg_backend *started = backend;

    return started && started->has_seen_init();
}

void mg_mpi_library_give_up(const char *why)
{
    if (why && !chosen)
        snprintf(trouble, sizeof trouble, "%s", why);
    chosen = true;
    backend = NULL;
}

static bool is_known_library(const struct mg_dynamic *module, const void *unused)
{
    (void)unused;
    return mg_dynamic_is_mpi(module) && guess_abi(module) != MG_FAMILY_UNKNOWN;
}

/* An unknown library may be only a layer over a known one. */
void mg_mpi_library_warn_unguarded(void)
{
    struct mg_dynamic known;

    if (backend || (!trouble[0] && (chosen || mg_dynamic_find(is_known_library, NULL, &known))))
        return;
    mg_crash_note_unguarded_init();
    mg_rank_warn_once("backend", "%s; the job runs unguarded",
                      trouble[0] ? trouble : "this MPI library is not one that mpiguard knows");
}
