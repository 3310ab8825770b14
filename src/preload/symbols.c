/* Finds the definitions that the front library's exports hide. Application thread. */
#include "preload/symbols.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>

struct module_query {
    unsigned skip;
    char path[PATH_MAX];
};

void *mg_symbols_module_at(const void *address)
{
    Dl_info info;

    if (!address || !dladdr(address, &info) || !info.dli_fname)
        return NULL;
    return dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

static bool is_ours(const void *address)
{
    static const char marker = 0;
    Dl_info ours, theirs;

    return dladdr(&marker, &ours) && dladdr(address, &theirs) && ours.dli_fbase == theirs.dli_fbase;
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
        void *module = query.path[0] ? dlopen(query.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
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
        found = find_in(mg_symbols_module_at(caller), name);
    return found ? found : find_anywhere(name);
}
