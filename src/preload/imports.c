/* Points a module's imports of MPI's functions at stubs, and those of an allocator's own functions
   at the guard. Application thread. */
#include "preload/imports.h"

#include "crash/exceptions.h"
#include "malloc_guard/malloc_guard.h"
#include "preload/loads.h"
#include "preload/lookups.h"
#include "preload/names.h"
#include "preload/stubs.h"

#include <dlfcn.h>
#include <string.h>

/* A slot that waits for its first call points back into the module's linkage table. */
static bool is_unbound(const struct mg_dynamic *module, const struct mg_import *import, void *value)
{
    return import->kind == MG_IMPORT_CALL && mg_dynamic_holds(module, (uintptr_t)value) &&
           value != mg_dynamic_symbol(module, import->name);
}

/* What the loader would bind now. */
static void *find_definition(const struct mg_dynamic *module, const char *name)
{
    void *found = mg_dynamic_dlsym(module, RTLD_DEFAULT, name);
    struct mg_dynamic program;

    /* A program that is not position-independent gives its own linkage stub as the address. */
    if (mg_dynamic_by_index(0, &program) && mg_dynamic_holds(&program, (uintptr_t)found) &&
        !mg_dynamic_symbol(&program, name))
        found = mg_dynamic_dlsym(&program, RTLD_NEXT, name);
    if (!found) {
        dlerror();
        dlerror(); /* frees the text */
    }
    return found;
}

/* Makes the loader bind the name to a stub, whichever definition it chooses. */
static void redirect_symbols(struct mg_dynamic *library, const char *name)
{
    do {
        const Elf64_Sym *symbol = mg_dynamic_entry(library, name);
        void *stub = symbol ? mg_stub_for(name, mg_dynamic_symbol(library, name)) : NULL;

        if (stub)
            mg_dynamic_store(library, (uintptr_t *)&symbol->st_value, symbol->st_value,
                             (uintptr_t)stub - library->base);
    } while (mg_dynamic_by_index(library->index + 1, library));
}

/* To bind an import early keeps its library loaded. So if the library is not certain to outlive the
   module, the import is left to the loader, and this returns null. Such a library may also be out
   of the module's scope until the program makes it global. */
static void *bind_early(const struct mg_dynamic *module, const char *name)
{
    struct mg_dynamic library;

    if (!mg_dynamic_find(mg_dynamic_defines, name, &library))
        return NULL;
    if (mg_loads_is_permanent(&library) || library.index == module->index ||
        mg_dynamic_needs(module, &library))
        return find_definition(module, name);
    redirect_symbols(&library, name);
    return NULL;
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
    if (mg_name_is_call(import->name))
        return mg_stub_for(import->name, is_unbound(module, import, value)
                                             ? bind_early(module, import->name)
                                             : value);
    if (mg_malloc_may_replace(import->name))
        return mg_malloc_replacement(import->name, is_unbound(module, import, value)
                                                       ? mg_dynamic_first_symbol(import->name)
                                                       : value);
    if (mg_exceptions_want(import->name))
        return mg_exceptions_replacement(import->name, is_unbound(module, import, value)
                                                           ? bind_early(module, import->name)
                                                           : value);
    if (strncmp(import->name, "dl", 2) == 0)
        return mg_lookup_replacement(import->name,
                                     is_unbound(module, import, value) ? NULL : value);
    return NULL;
}

/* A large C++ program has tens of thousands. Of those only operator new and delete are wanted. */
static bool is_other_cxx_name(const char *name)
{
    return name[0] == '_' && name[1] == 'Z' && name[2] != 'n' && name[2] != 'd';
}

void mg_imports_redirect(const struct mg_dynamic *module)
{
    struct mg_import import;

    for (size_t position = 0; mg_dynamic_next_import(module, &position, &import);) {
        if (import.kind == MG_IMPORT_COPY || is_other_cxx_name(import.name) ||
            (uintptr_t)import.slot % sizeof *import.slot != 0)
            continue;
        void *value = (void *)__atomic_load_n(import.slot, __ATOMIC_RELAXED);
        void *stub = find_replacement(module, &import, value);

        if (stub && mg_dynamic_store(module, import.slot, (uintptr_t)value, (uintptr_t)stub) &&
            import.kind == MG_IMPORT_POINTER)
            redirect_copy(module, import.slot, value, stub);
    }
}

bool mg_imports_find_call(const struct mg_dynamic *module, struct mg_import *import)
{
    for (size_t position = 0; mg_dynamic_next_import(module, &position, import);)
        if (mg_name_is_call(import->name) && import->symbol->st_shndx == SHN_UNDEF)
            return true;
    return false;
}
