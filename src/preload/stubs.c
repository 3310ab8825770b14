/* Hands out stubs, and decides at a stub's first call where it jumps from then on. Application
   thread. */
#include "preload/stubs.h"

#include "calls/calls.h"
#include "fortran_shims/bindings.h"
#include "preload/loads.h"
#include "preload/mpi_library.h"
#include "preload/names.h"
#include "rank/rank.h"
#include "rank/stub_assembly.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

enum stub_kind {
    STUB_LIBRARY, /* for an MPI library's C function: leads to the wrapper */
    STUB_SHIM,    /* for a Fortran binding or another tool: leads there through a shim */
    STUB_CHOICE,
};

struct mg_stub {
    void *_Atomic target;
    void *callee;
    uint16_t call;
    uint8_t from_fortran;
    uint8_t kind;
    uint16_t previous; /* 1 + the index of the previous stub for this call, or 0 */
};

_Static_assert(sizeof(struct mg_stub) == MG_STUB_BYTES &&
                   offsetof(struct mg_stub, callee) == MG_STUB_CALLEE &&
                   offsetof(struct mg_stub, call) == MG_STUB_CALL,
               "the assembly knows the layout");

/* Kept for the guarded library, which may have a call's MPI_ and PMPI_ names at two addresses. */
enum { RESERVED_STUBS = 1536 };

/* Shared with stub_code.S. */
#pragma GCC visibility push(hidden)
struct mg_stub mg_stubs[MG_STUBS];
extern char mg_stub_code[];
void mg_stub_bind(void);
void *mg_stub_resolve(struct mg_stub *stub, void *const *arguments);
#pragma GCC visibility pop

static _Atomic unsigned stub_count;
static _Atomic uint16_t latest_of_call[MG_CALLS];

/* A binding or a tool imports MPI's names, or looks them up. A serial stand-in does neither. */
static bool passes_calls_on(const struct mg_dynamic *module)
{
    struct mg_import import;

    for (size_t position = 0; mg_dynamic_next_import(module, &position, &import);) {
        const char *name = import.name;
        if (import.symbol->st_shndx == SHN_UNDEF &&
            (strncmp(name, "PMPI_", 5) == 0 || strncmp(name, "pmpi_", 5) == 0 ||
             mg_name_is_call(name) || strcmp(name, "dlsym") == 0))
            return true;
    }
    return false;
}

static void *code_of(unsigned index)
{
    return mg_stub_code + (size_t)index * MG_STUB_CODE_BYTES;
}

/* Stubs are never given back, but a plug-in that is loaded again finds its old ones. */
static void *find_or_add(void *callee, unsigned call, bool from_fortran, enum stub_kind kind)
{
    uint16_t latest = latest_of_call[call];

    for (unsigned number = latest; number; number = mg_stubs[number - 1].previous) {
        const struct mg_stub *stub = &mg_stubs[number - 1];
        if (stub->callee == callee && stub->kind == kind && stub->from_fortran == from_fortran)
            return code_of(number - 1);
    }
    unsigned room = MG_STUBS - RESERVED_STUBS, index = stub_count;
    if (index + 1 >= room && mg_mpi_library_holds(callee))
        room = MG_STUBS;
    while (index < room && !atomic_compare_exchange_weak(&stub_count, &index, index + 1))
        continue;
    if (index >= room) {
        /* To see only some of a library's calls would be worse than to see none. */
        if (kind == STUB_LIBRARY && !mg_mpi_library_has_seen_init())
            mg_mpi_library_give_up("too many MPI libraries have been loaded");
        return NULL;
    }
    mg_stubs[index] = (struct mg_stub){ (void *)mg_stub_bind, callee,        (uint16_t)call,
                                        from_fortran,         (uint8_t)kind, latest };
    latest_of_call[call] = (uint16_t)(index + 1);
    return code_of(index);
}

void *mg_stub_for(struct mg_name name, void *definition)
{
    struct mg_dynamic module;

    /* The program imports no function of its own, so a stub would give that one two addresses. */
    if (!name.call || !mg_dynamic_by_address(definition, &module) || !module.path[0])
        return NULL;
    const Elf64_Sym *symbol = mg_dynamic_entry(&module, name.text);
    if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
        mg_stub_bare_function(&module, name.text) != definition)
        return NULL;
    bool in_library = mg_dynamic_is_mpi(&module);
    if (!in_library && !passes_calls_on(&module))
        return NULL;
    return find_or_add(definition, name.call, name.is_fortran,
                       in_library && !name.is_fortran ? STUB_LIBRARY : STUB_SHIM);
}

void *mg_stub_for_choice(mg_stub_choice_fn *choose)
{
    return find_or_add((void *)choose, 0, false, STUB_CHOICE);
}

void *mg_stub_definition(const void *address)
{
    uintptr_t index = ((uintptr_t)address - (uintptr_t)mg_stub_code) / MG_STUB_CODE_BYTES;

    return index < stub_count && mg_stubs[index].kind != STUB_CHOICE ? mg_stubs[index].callee
                                                                     : NULL;
}

void *mg_stub_bare_function(const struct mg_dynamic *module, const char *name)
{
    void *function = mg_dynamic_symbol(module, name), *definition = mg_stub_definition(function);

    return definition ? definition : function;
}

void mg_stubs_reset(void)
{
    for (unsigned index = 0; index < stub_count; index++)
        atomic_store_explicit(&mg_stubs[index].target, (void *)mg_stub_bind, memory_order_release);
}

static void *resolve_library_call(const struct mg_stub *stub)
{
    const struct mg_backend *backend = mg_mpi_library_backend(stub->callee);
    void *wrapper = backend ? backend->bind(stub->call) : NULL;

    if (!backend && mg_call_starts_mpi(stub->call))
        mg_mpi_library_warn_unguarded();
    return wrapper ? wrapper : stub->callee;
}

/* By the next Fortran call after MPI_Init, that one should have come through a C wrapper. */
static void check_binding(const struct mg_stub *stub)
{
    static _Atomic bool init_was_called;

    if (mg_call_starts_mpi(stub->call))
        init_was_called = mg_fortran_is_own_binding(stub->callee);
    else if (atomic_exchange(&init_was_called, false) && !mg_mpi_library_has_seen_init())
        mg_rank_warn_once("backend", "saw no calls: this Fortran binding does not go through "
                                     "the C interface of a known MPI; the job runs unguarded");
}

void *mg_stub_resolve(struct mg_stub *stub, void *const *arguments)
{
    int saved_errno = errno;
    void *target;

    if (stub->kind != STUB_CHOICE)
        mg_loads_check();
    if (stub->kind == STUB_CHOICE) {
        target = ((mg_stub_choice_fn *)stub->callee)(arguments);
    } else if (stub->kind == STUB_LIBRARY) {
        stub->target = target = resolve_library_call(stub);
    } else {
        if (stub->from_fortran)
            check_binding(stub);
        else if (mg_rank_record())
            mg_rank_record()->mpi.has_tool = true;
        stub->target = target = stub->from_fortran ? (void *)mg_shim_fortran : (void *)mg_shim_tool;
    }
    errno = saved_errno;
    return target;
}
