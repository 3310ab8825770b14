/* Reads the dynamic sections of loaded modules: what each defines and imports. Application thread.

   Unlike dlsym, these functions allocate nothing, leave dlerror alone and keep no module loaded.
   The exception is mg_dynamic_dlsym. */
#pragma once

#include "rank/loader/name_filter.h"

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Valid while the module is loaded. */
struct mg_dynamic {
    uintptr_t base;
    size_t index;     /* in the order of loading; the program itself has 0 */
    const char *path; /* empty for the program itself */
    const char *soname;
    const Elf64_Phdr *segments;
    size_t segment_count;
    const Elf64_Sym *symbols;
    const char *names;
    size_t names_bytes;
    const uint32_t *gnu_hash, *hash;
    const Elf64_Rela *relocations[2]; /* those with a symbol: of data, and of calls */
    size_t relocation_counts[2];
    const Elf64_Dyn *entries;
    uintptr_t init;
    bool has_constructors;
};

enum mg_import_kind {
    MG_IMPORT_CALL,    /* used by the procedure linkage table, and perhaps not bound yet */
    MG_IMPORT_ADDRESS, /* an entry of the global offset table */
    MG_IMPORT_POINTER, /* a variable that is initialised with the address */
    MG_IMPORT_COPY,    /* the program's copy of a library's variable */
};

/* A place that the loader fills in by looking a name up. */
struct mg_import {
    const char *name;
    uintptr_t *slot;
    enum mg_import_kind kind;
    const Elf64_Sym *symbol;
};

/* Gives the first module that matches, from the index `first` on. `matches` runs under a lock of
   the loader's, and must not call dlopen or dlsym. Like the next four, this returns false if there
   is no such module, and leaves the index of the last one. */
typedef bool mg_dynamic_match_fn(const struct mg_dynamic *module, const void *key);
bool mg_dynamic_find_from(size_t first, mg_dynamic_match_fn *matches, const void *key,
                          struct mg_dynamic *module);

static inline bool mg_dynamic_find(mg_dynamic_match_fn *matches, const void *key,
                                   struct mg_dynamic *module)
{
    return mg_dynamic_find_from(0, matches, key, module);
}

bool mg_dynamic_by_index(size_t index, struct mg_dynamic *module);
bool mg_dynamic_by_address(const void *address, struct mg_dynamic *module);
bool mg_dynamic_by_symbol(size_t first, const char *name, struct mg_dynamic *module);

/* How many modules the process has loaded and unloaded since it started. */
struct mg_load_counts {
    uint64_t loads, unloads;
};

struct mg_load_counts mg_dynamic_count_loads(void);

/* The segment of that type that holds the address, or null. */
const Elf64_Phdr *mg_dynamic_segment(const struct mg_dynamic *module, uint32_t type,
                                     uintptr_t address);

bool mg_dynamic_holds(const struct mg_dynamic *module, uintptr_t address);

/* Whether the module names the library as a dependency of its own. */
bool mg_dynamic_needs(const struct mg_dynamic *module, const struct mg_dynamic *library);

/* The module's own definition, or null. Indirect functions and thread-local variables are left
   out, since their symbols do not give their addresses. */
void *mg_dynamic_symbol(const struct mg_dynamic *module, const char *name);
const Elf64_Sym *mg_dynamic_entry(const struct mg_dynamic *module, const char *name);

/* For a name that is looked for in many modules. */
struct mg_hashed_name {
    const char *text;
    uint32_t gnu_hash;
};

struct mg_hashed_name mg_dynamic_hash(const char *name);
bool mg_dynamic_has(const struct mg_dynamic *module, const void *hashed_name);

/* The first definition in the order of loading, whatever its scope; or null. */
void *mg_dynamic_first_symbol(const char *name);

/* The same, among the modules that come after the front library. */
void *mg_dynamic_next_symbol(const char *name);

/* Every MPI library defines this, and no tool or serial stand-in has a reason to. */
#define MG_MPI_ANCHOR "PMPI_Group_compare"

/* An MPI that is linked into the program does not count, since its calls cannot be seen. */
bool mg_dynamic_is_mpi(const struct mg_dynamic *module);

/* Steps through a module's imports. `position` starts at 0. */
bool mg_dynamic_next_import(const struct mg_dynamic *module, size_t *position,
                            struct mg_import *import);

/* The same, but leaves out most imports whose names the filter rules out. */
bool mg_dynamic_next_import_among(const struct mg_dynamic *module,
                                  const struct mg_name_filter *filter, size_t *position,
                                  struct mg_import *import);

/* Changes a word of a module from `expected` to `value`, also where the loader has made it
   read-only. Returns false if it holds something else, or cannot be made writable. */
bool mg_dynamic_store(const struct mg_dynamic *module, uintptr_t *word, uintptr_t expected,
                      uintptr_t value);

struct mg_dynamic_change {
    uintptr_t *word, expected, value;
    bool is_made;
};

/* The same for several words. Neighbours in one page share the calls to mprotect. */
void mg_dynamic_store_all(const struct mg_dynamic *module, struct mg_dynamic_change *changes,
                          size_t count);

/* Calls dlsym as if from the module. RTLD_DEFAULT and RTLD_NEXT then search the module's own
   scope, which only the loader knows. */
void *mg_dynamic_dlsym(const struct mg_dynamic *module, void *handle, const char *name);
