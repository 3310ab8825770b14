/* Points a module's imports of MPI's functions at stubs, and those of an allocator's own functions
   at the guard. Application thread. */
#include "preload/imports.h"

#include "crash/exceptions.h"
#include "crash/raw_calls.h"
#include "malloc_guard/malloc_guard.h"
#include "preload/loads.h"
#include "preload/lookups.h"
#include "preload/names.h"
#include "preload/stubs.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

enum { BATCH_CHANGES = 64 };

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
        void *stub = mg_stub_for(mg_name_parse(name), mg_dynamic_symbol(library, name));

        if (stub)
            mg_dynamic_store(library, (uintptr_t *)&symbol->st_value, symbol->st_value,
                             (uintptr_t)stub - library->base);
    } while (mg_dynamic_by_symbol(library->index + 1, name, library));
}

/* For an LD_AUDIT tracer the loader fills no slot at all, not even this library's at its start. */
static bool are_calls_traced(void)
{
    static _Atomic enum { UNKNOWN, NO, YES } answer;
    struct mg_dynamic self;
    struct mg_import import;

    if (!answer && mg_dynamic_by_address(&answer, &self))
        for (size_t position = 0; !answer && mg_dynamic_next_import(&self, &position, &import);)
            if (import.kind == MG_IMPORT_CALL)
                answer = is_unbound(&self, &import, (void *)*import.slot) ? YES : NO;
    return answer == YES;
}

/* To bind an import early hides its calls from a tracer, and keeps its library loaded. So an MPI
   call that is traced is left to the loader, and this returns null. So is any import whose library
   is not certain to outlive the module. Such a library may also be out of the module's scope until
   the program makes it global. */
static void *bind_early(const struct mg_dynamic *module, const char *name)
{
    struct mg_dynamic library;

    if (!mg_dynamic_by_symbol(0, name, &library))
        return NULL;
    bool outlives_module = mg_loads_is_permanent(&library) || library.index == module->index ||
                           mg_dynamic_needs(module, &library);
    if (outlives_module && !(are_calls_traced() && mg_name_is_call(name)))
        return find_definition(module, name);
    redirect_symbols(&library, name);
    return NULL;
}

/* The loader copied a library's variables into the program before the library's were redirected. */
static void redirect_copy(const struct mg_dynamic *library, const uintptr_t *slot, uintptr_t value,
                          uintptr_t stub)
{
    struct mg_dynamic program;
    struct mg_import copy;

    mg_dynamic_by_index(0, &program);
    for (size_t position = 0; mg_dynamic_next_import(&program, &position, &copy);) {
        void *variable = copy.kind == MG_IMPORT_COPY ? mg_dynamic_symbol(library, copy.name) : NULL;
        uintptr_t offset = (uintptr_t)slot - (uintptr_t)variable;

        if (variable && offset < copy.symbol->st_size)
            mg_dynamic_store(&program, (uintptr_t *)((uintptr_t)copy.slot + offset), value, stub);
    }
}

static void *find_replacement(const struct mg_dynamic *module, const struct mg_import *import,
                              void *value)
{
    struct mg_name name = mg_name_parse(import->name);

    if (name.call)
        return mg_stub_for(
            name, is_unbound(module, import, value) ? bind_early(module, import->name) : value);
    if (mg_malloc_may_replace(import->name))
        return mg_malloc_replacement(import->name, is_unbound(module, import, value)
                                                       ? mg_dynamic_first_symbol(import->name)
                                                       : value);
    if (mg_exceptions_want(import->name))
        return mg_exceptions_replacement(import->name, is_unbound(module, import, value)
                                                           ? bind_early(module, import->name)
                                                           : value);
    if (mg_raw_calls_want(import->name))
        return mg_raw_calls_replacement(
            is_unbound(module, import, value) ? mg_dynamic_first_symbol(import->name) : value);
    if (strncmp(import->name, "dl", 2) == 0)
        return mg_lookup_replacement(import->name,
                                     is_unbound(module, import, value) ? NULL : value);
    return NULL;
}

/* Every name for which find_replacement may have one passes this filter. */
static const struct mg_name_filter *wanted_names(void)
{
    static struct mg_name_filter filter;
    static atomic_bool is_filled;

    if (!is_filled) {
        mg_name_add_calls(&filter);
        mg_exceptions_add_names(&filter);
        mg_lookup_add_names(&filter);
        mg_name_filter_add(&filter, "syscall");
        is_filled = mg_malloc_add_names(&filter);
    }
    return &filter;
}

void mg_imports_redirect(const struct mg_dynamic *module)
{
    const struct mg_name_filter *filter = wanted_names();
    struct mg_dynamic_change changes[BATCH_CHANGES];
    size_t count = 0;
    struct mg_import import;

    for (size_t position = 0; mg_dynamic_next_import_among(module, filter, &position, &import);) {
        if (import.kind == MG_IMPORT_COPY || (uintptr_t)import.slot % sizeof *import.slot != 0)
            continue;
        uintptr_t value = __atomic_load_n(import.slot, __ATOMIC_RELAXED);
        uintptr_t stub = (uintptr_t)find_replacement(module, &import, (void *)value);

        if (stub && import.kind != MG_IMPORT_POINTER)
            changes[count++] = (struct mg_dynamic_change){ import.slot, value, stub, false };
        else if (stub && mg_dynamic_store(module, import.slot, value, stub))
            redirect_copy(module, import.slot, value, stub);
        if (count == BATCH_CHANGES) {
            mg_dynamic_store_all(module, changes, count);
            count = 0;
        }
    }
    mg_dynamic_store_all(module, changes, count);
}

bool mg_imports_find_call(const struct mg_dynamic *module, struct mg_import *import)
{
    for (size_t position = 0;
         mg_dynamic_next_import_among(module, wanted_names(), &position, import);)
        if (mg_name_is_call(import->name) && import->symbol->st_shndx == SHN_UNDEF)
            return true;
    return false;
}
