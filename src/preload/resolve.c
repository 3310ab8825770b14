/* Decides, at a stub's first call, where it jumps from then on. Application thread. */
#include "fortran_shims/sentinels.h"
#include "preload/absent.h"
#include "preload/mpi_library.h"
#include "preload/symbols.h"
#include "record/calls.h"
#include "record/session.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

/* These belong to stubs.S. */
#pragma GCC visibility push(hidden)
extern void *mg_stub_targets[], *mg_stub_wrappers[];
void mg_stub_via_tool(void);
void *mg_stub_resolve(uint32_t stub, const void *caller);
#pragma GCC visibility pop

static void *resolve_c(uint32_t stub, void *next, const void *caller)
{
    const struct mg_backend *backend = mg_mpi_library_backend(caller);
    unsigned call = mg_stub_call(stub);
    void *tool = NULL;

    if (!backend) {
        if (mg_call_starts_mpi(call))
            mg_mpi_library_warn_unguarded();
        return next;
    }
    if (mg_stub_kind(stub) == MG_STUB_MPI) {
        char profiling_name[64];

        snprintf(profiling_name, sizeof profiling_name, "P%s", mg_stub_name(stub));
        if (next != mg_symbols_find(profiling_name, caller))
            tool = next;
    }
    void *wrapper = backend->bind(call, tool);
    if (!wrapper || !tool)
        return wrapper ? wrapper : next;
    __atomic_store_n(&mg_stub_wrappers[stub], wrapper, __ATOMIC_RELEASE);
    return mg_stub_via_tool;
}

/* Fortran code may be loaded long after MPI, and privately, with sentinels of its own. */
static void learn_sentinels(const void *binding, const void *caller)
{
    static const char *seen[2];
    const char *paths[2] = { mg_symbols_path_at(binding), mg_symbols_path_at(caller) };

    for (int i = 0; i < 2; i++) {
        bool is_new = __atomic_exchange_n(&seen[i], paths[i], __ATOMIC_RELAXED) != paths[i];
        void *scope = is_new ? mg_symbols_open(paths[i]) : NULL;

        if (scope) {
            mg_sentinel_learn(RTLD_DEFAULT);
            mg_sentinel_learn(scope);
        }
    }
}

/* By the next Fortran call after MPI_Init, that one should have come through a C wrapper. */
static void check_binding(uint32_t stub, const void *caller)
{
    static bool init_was_called, checked;

    if (mg_call_starts_mpi(mg_stub_call(stub))) {
        /* Libraries for big numbers have an mpi_init too. */
        init_was_called |= strcmp(mg_stub_name(stub), "mpi_init") != 0;
    } else if (init_was_called && !checked) {
        const struct mg_backend *backend = mg_mpi_library_backend(caller);

        checked = true;
        if (!backend || !backend->has_seen_init())
            mg_session_warn_once("backend",
                                 "saw no calls: this Fortran binding does not go through "
                                 "the C interface of a known MPI; the job runs unguarded");
    }
}

static void *resolve_fortran(uint32_t stub, void *next, const void *caller)
{
    if (mg_session_options()->sentinels == MG_SENTINELS_TRANSLATE)
        learn_sentinels(next, caller);
    check_binding(stub, caller);
    return next;
}

void *mg_stub_resolve(uint32_t stub, const void *caller)
{
    int saved_errno = errno;
    bool fortran = mg_stub_kind(stub) == MG_STUB_FORTRAN;
    void *target = mg_symbols_find(mg_stub_name(stub), caller);

    if (target && !mg_session_options()->disable)
        target = (fortran ? resolve_fortran : resolve_c)(stub, target, caller);

    /* A stand-in is not kept, since MPI may yet be loaded. */
    if (target)
        __atomic_store_n(&mg_stub_targets[stub], target, __ATOMIC_RELEASE);
    else
        target = mg_absent_stand_in(fortran ? 0 : mg_stub_call(stub));
    dlerror();
    errno = saved_errno;
    return target;
}
