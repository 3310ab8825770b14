/* Points a module's imports of MPI's functions at stubs, and those of an allocator's own functions
   at the guard. Application thread. */
#include "preload/imports.h"

#include "malloc_guard/malloc_guard.h"
#include "preload/lookups.h"
#include "preload/names.h"
#include "preload/stubs.h"

#include <dlfcn.h>

/* A slot that waits for its first call points back into the module's linkage table. */
static bool is_unbound(const struct mg_dynamic *module, const struct mg_import *import, void *value)
{
    return import->kind == MG_IMPORT_CALL && mg_dynamic_holds(module, (uintptr_t)value) &&
           value != mg_dynamic_symbol(module, import->name);
}

/* The guess of find_definition may have been a library that is unloaded by now. */
static bool is_stale(const struct mg_import *import, const void *value)
{
    const void *definition = import->kind == MG_IMPORT_CALL ? mg_stub_definition(value) : NULL;
    struct mg_dynamic owner;

    return definition &&
           !(mg_dynamic_by_address(definition, &owner) && mg_dynamic_symbol(&owner, import->name));
}

/* What the loader would bind now. If that is nothing, the program can make the call only after it
   has made a library global, and nothing tells us when it does. */
static void *find_definition(const struct mg_dynamic *module, const char *name)
{
    void *found = mg_dynamic_dlsym(module, RTLD_DEFAULT, name);

    if (found) {
        /* A program that is not position-independent gives its own linkage stub as the address. */
        struct mg_dynamic program;
        if (mg_dynamic_by_index(0, &program) && mg_dynamic_holds(&program, (uintptr_t)found) &&
            !mg_dynamic_symbol(&program, name))
            found = mg_dynamic_dlsym(&program, RTLD_NEXT, name);
    }
    if (found)
        return found;
    dlerror();
    dlerror(); /* frees the text */
    return mg_dynamic_first_symbol(name);
}

/* The loader copied a library's variables into the program before the library's were redirected. */
static void redirect_copy(const struct mg_dynamic *library, const uintptr_t *slot, void *value,
                          void *stub)
{
    struct mg_dynamic program;
    struct mg_import copy;

    mg_dynamic_by_index(0, &program);
    for (size_t position = 0; mg_dynamic_next_import(&program, &position, &copy);) {
        void *variable = copy.kind == MG_IMPORT_COPY ? mg_dynamic_symbol(library, copy.name) : NULL;
        uintptr_t offset = (uintptr_t)slot - (uintptr_t)variable;

        if (variable && offset < copy.symbol->st_size)
            mg_dynamic_store(&program, (uintptr_t *)((uintptr_t)copy.slot + offset),
                             (uintptr_t)value, (uintptr_t)stub);
    }
}

static void *find_replacement(const struct mg_dynamic *module, const struct mg_import *import,
                              void *value)
{
    bool unbound = is_unbound(module, import, value);

    if (mg_malloc_may_replace(import->name))
        return mg_malloc_replacement(import->name,
                                     unbound ? mg_dynamic_first_symbol(import->name) : value);
    if (!mg_name_is_call(import->name))
        return mg_lookup_replacement(import->name, unbound ? NULL : value);
    if (unbound || is_stale(import, value))
        value = find_definition(module, import->name);
    return mg_stub_for(import->name, value);
}

void mg_imports_redirect(const struct mg_dynamic *module)
{
    struct mg_import import;

    for (size_t position = 0; mg_dynamic_next_import(module, &position, &import);) {
        if (import.kind == MG_IMPORT_COPY || (uintptr_t)import.slot % sizeof *import.slot != 0 ||
            !(mg_name_is_call(import.name) || mg_lookup_is_wanted(import.name) ||
              mg_malloc_may_replace(import.name)))
            continue;
        void *value = (void *)__atomic_load_n(import.slot, __ATOMIC_RELAXED);
        void *stub = find_replacement(module, &import, value);

        if (stub && mg_dynamic_store(module, import.slot, (uintptr_t)value, (uintptr_t)stub) &&
            import.kind == MG_IMPORT_POINTER)
            redirect_copy(module, import.slot, value, stub);
    }
}
