/* Learns of each module that is loaded, and has its imports redirected. Application thread.

   The _init function that the compiler gives every module calls __gmon_start__ if anybody defines
   it. That happens after relocation and before constructors, at start-up and in dlopen alike. A
   wrapper of dlopen would come too late for the constructors, and change whose RUNPATH counts.

   Nothing is changed in a process until an MPI library is among its modules. */
#include "preload/loads.h"

#include "fortran_shims/sentinels.h"
#include "preload/imports.h"
#include "preload/mpi_library.h"
#include "preload/stubs.h"
#include "rank/rank.h"
#include "rank/unwind/cfi.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

static _Atomic uint64_t loads_seen;
static size_t modules_at_start;
static bool has_mpi, has_started;

bool mg_loads_is_permanent(const struct mg_dynamic *module)
{
    return module->index < modules_at_start;
}

/* New modules are at the end of the loader's list. A failed dlopen makes the answer too low. */
static size_t first_of_latest(uint64_t count)
{
    struct mg_dynamic last;

    mg_dynamic_by_index(SIZE_MAX, &last);
    return count <= last.index ? last.index + 1 - count : 0;
}

static void guard_module(const struct mg_dynamic *module)
{
    if (mg_dynamic_holds(module, (uintptr_t)&has_mpi))
        return;
    mg_imports_redirect(module);
    if (mg_rank_options()->sentinels == MG_SENTINELS_TRANSLATE)
        mg_sentinel_learn(module);
}

/* Returns whether there is an MPI library among the modules from `first` on. */
static bool find_mpi_libraries(size_t first)
{
    struct mg_dynamic module;
    bool found = false;

    for (; mg_dynamic_by_symbol(first, MG_MPI_ANCHOR, &module); first = module.index + 1) {
        if (mg_dynamic_is_mpi(&module)) {
            found = true;

            /* Earlier, dlopen would run the front library's constructor out of its turn. */
            if (has_started)
                mg_mpi_library_prepare(&module);
        }
    }
    return found;
}

/* A program that was linked with -pg has a __gmon_start__ of its own, which would come before ours
   for every plug-in. Its profile has begun by now, and the loader skips a symbol with no value. */
static void hide_rival_hook(void)
{
    struct mg_dynamic program;

    mg_dynamic_by_index(0, &program);
    const Elf64_Sym *symbol = mg_dynamic_entry(&program, "__gmon_start__");
    if (symbol)
        mg_dynamic_store(&program, (uintptr_t *)&symbol->st_value, symbol->st_value, 0);
}

static void guard_new_modules(const void *caller, uint64_t loads)
{
    struct mg_dynamic module;

    /* Start-up holds no lock, so a constructor's thread may be in the middle of a dlopen. */
    if (mg_dynamic_by_address(caller, &module) && mg_loads_is_permanent(&module))
        return;
    if (!modules_at_start) {
        modules_at_start = first_of_latest(0);
        hide_rival_hook();
    }
    size_t first = first_of_latest(loads - loads_seen);
    loads_seen = loads;
    if (find_mpi_libraries(first)) {
        has_mpi = true;
        first = 0;
    }
    for (size_t index = first; has_mpi && mg_dynamic_by_index(index, &module); index++)
        guard_module(&module);
    mg_loads_check();
}

MG_EXPORT void __gmon_start__(void); // NOLINT: the C library chose the name

void __gmon_start__(void) // NOLINT: as above
{
    const void *caller = __builtin_return_address(0);
    int saved_errno = errno;

    mg_rules_note_load();
    if (mg_mpi_library_was_unloaded(caller)) {
        mg_mpi_library_give_up(NULL);
        mg_stubs_reset();
    }

    /* A module that does not need libc may come before libc has set `environ`. Later, null
       there means that the program has called clearenv. */
    uint64_t loads = mg_dynamic_count_loads().loads;
    if ((environ || has_started) && loads != loads_seen && !mg_rank_options()->disable)
        guard_new_modules(caller, loads);
    errno = saved_errno;
}

void mg_loads_start(void)
{
    has_started = true;
    if (has_mpi)
        find_mpi_libraries(0);
}

void mg_loads_catch_up(void *handle)
{
    static _Atomic uint64_t last_visit;
    uint64_t loads = mg_dynamic_count_loads().loads, visit = loads + (uintptr_t)handle;
    struct link_map *map;
    struct mg_dynamic module;

    if (loads != loads_seen && atomic_exchange(&last_visit, visit) != visit &&
        dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 && mg_dynamic_by_address(map->l_ld, &module))
        guard_module(&module);
}

/* Not so if it was linked with -nostartfiles or -Wl,-init. The usual _init has no unwind table. */
static bool calls_the_hook(const struct mg_dynamic *module)
{
    uintptr_t function;

    return module->init && !mg_cfi_find(module->init, &function);
}

static bool hides_calls(const struct mg_dynamic *module, const void *unused)
{
    struct mg_import import;

    (void)unused;
    return !mg_loads_is_permanent(module) && !calls_the_hook(module) &&
           mg_imports_find_call(module, &import) &&
           (module->has_constructors || !mg_stub_definition((void *)*import.slot));
}

void mg_loads_check(void)
{
    static _Atomic uint64_t loads_checked;
    uint64_t loads = mg_dynamic_count_loads().loads;
    uint64_t count = loads - atomic_exchange(&loads_checked, loads);
    struct mg_record *record = mg_rank_record();
    struct mg_dynamic module;

    if (count && record && mg_dynamic_find_from(first_of_latest(count), hides_calls, NULL, &module))
        __atomic_fetch_or(&record->mpi.gaps, MG_GAP_CALLS, __ATOMIC_RELAXED);
}
