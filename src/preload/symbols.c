/* Finds the definitions that the front library's exports hide. Application thread. */
#include "preload/symbols.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct module_query {
    unsigned skip;
    char path[PATH_MAX];
};

struct address_query {
    uintptr_t address;
    const char *path;
};

static int match_address(struct dl_phdr_info *info, size_t info_bytes, void *context)
{
    struct address_query *query = context;

    (void)info_bytes;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD &&
            query->address - info->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            query->path = info->dlpi_name;
            return 1;
        }
    }
    return 0;
}

/* dladdr would also go through all the module's symbols. */
const char *mg_symbols_path_at(const void *address)
{
    struct address_query query = { (uintptr_t)address, NULL };

    dl_iterate_phdr(match_address, &query);
    return query.path;
}

void *mg_symbols_open(const char *path)
{
    return path && path[0] ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

static bool is_ours(const void *address)
{
    static const char marker = 0;

    return mg_symbols_path_at(address) == mg_symbols_path_at(&marker);
}

static void *find_in(void *module, const char *name)
{
    void *found = module ? dlsym(module, name) : NULL;

    return found && !is_ours(found) ? found : NULL;
}

static int copy_path(struct dl_phdr_info *info, size_t info_bytes, void *context)
{
    struct module_query *query = context;

    (void)info_bytes;
    if (query->skip-- > 0)
        return 0;
    snprintf(query->path, sizeof query->path, "%s", info->dlpi_name);
    return 1;
}

/* One path for each pass, since dlopen inside dl_iterate_phdr takes its locks in the wrong order.
 */
static void *find_anywhere(const char *name)
{
    struct module_query query;

    for (unsigned index = 0; query.skip = index, dl_iterate_phdr(copy_path, &query); index++) {
        void *module = mg_symbols_open(query.path);
        void *found = find_in(module, name);

        if (found)
            return found;
        if (module)
            dlclose(module);
    }
    return NULL;
}

void *mg_symbols_find(const char *name, const void *caller)
{
    void *found = dlsym(RTLD_NEXT, name);

    if (!found)
        found = find_in(mg_symbols_open(mg_symbols_path_at(caller)), name);
    return found ? found : find_anywhere(name);
}
