/* Makes dlsym and dladdr agree with the redirected imports, and notices dlopen and dlclose.
   Application thread.

   A program that looks an MPI function up gets its stub, as it would by linking to it. The loader
   still decides what is found, and what dlerror says afterwards. */
#include "preload/lookups.h"

#include "malloc_guard/malloc_guard.h"
#include "preload/loads.h"
#include "preload/names.h"
#include "preload/stubs.h"
#include "rank/loader/dynamic.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

enum { DLSYM, DLADDR, DLADDR1, DLOPEN, DLCLOSE, FUNCTIONS };

static void *_Atomic real[FUNCTIONS];

static bool is_handle(const void *handle)
{
    return handle != RTLD_DEFAULT && handle != RTLD_NEXT;
}

/* To ask a library by its handle for a PMPI_ name is to ask for the bare function, as a benchmark
   does. A tool that defines the MPI_ name is passing the program's call on, however. */
static bool wants_bare_function(const struct mg_dynamic *caller, void *handle, const char *name)
{
    return is_handle(handle) && name[0] == 'P' && !mg_dynamic_symbol(caller, name + 1);
}

static void *look_up_call(void *handle, const char *name)
{
    struct mg_dynamic caller;

    if (!mg_dynamic_by_address(__builtin_return_address(0), &caller))
        mg_dynamic_by_index(0, &caller);
    void *found = mg_dynamic_dlsym(&caller, handle, name);
    int saved_errno = errno;
    void *stub = NULL;
    if (mg_malloc_may_replace(name))
        stub = mg_malloc_replacement(name, found);
    else if (wants_bare_function(&caller, handle, name))
        stub = mg_stub_definition(found);
    else
        stub = mg_stub_for(mg_name_parse(name), found);
    errno = saved_errno;
    return stub ? stub : found;
}

/* The stub jumps to the result, so either function sees the caller's own return address. */
static void *choose_dlsym(void *const *arguments)
{
    if (is_handle(arguments[0]))
        mg_loads_catch_up(arguments[0]);
    bool is_guarded = mg_name_is_call(arguments[1]) || mg_malloc_may_replace(arguments[1]);
    return is_guarded ? (void *)look_up_call : real[DLSYM];
}

/* The next MPI call then passes through mg_stub_resolve, and so through mg_loads_check. */
static void *choose_dlopen(void *const *arguments)
{
    (void)arguments;
    mg_loads_check();
    mg_stubs_reset();
    return real[DLOPEN];
}

static void *choose_dlclose(void *const *arguments)
{
    (void)arguments;
    mg_loads_check();
    return real[DLCLOSE];
}

/* Some programs find their MPI library's file by the address of one of its functions. */
static int describe_address(const void *address, Dl_info *info)
{
    const void *definition = mg_stub_definition(address);

    return ((__typeof__(dladdr) *)real[DLADDR])(definition ? definition : address, info);
}

static int describe_address_fully(const void *address, Dl_info *info, void **extra, int flags)
{
    const void *definition = mg_stub_definition(address);

    return ((__typeof__(dladdr1) *)real[DLADDR1])(definition ? definition : address, info, extra,
                                                  flags);
}

static const struct {
    char name[8];
    void *replacement;
    mg_stub_choice_fn *choose; /* for a function that needs to see who calls it */
} functions[FUNCTIONS] = {
    [DLSYM] = { "dlsym", .choose = choose_dlsym },
    [DLADDR] = { "dladdr", .replacement = (void *)describe_address },
    [DLADDR1] = { "dladdr1", .replacement = (void *)describe_address_fully },
    [DLOPEN] = { "dlopen", .choose = choose_dlopen },
    [DLCLOSE] = { "dlclose", .choose = choose_dlclose },
};

void mg_lookup_add_names(struct mg_name_filter *filter)
{
    for (size_t i = 0; i < FUNCTIONS; i++)
        mg_name_filter_add(filter, functions[i].name);
}

void *mg_lookup_replacement(const char *name, const void *definition)
{
    for (size_t i = 0; i < FUNCTIONS; i++) {
        if (strcmp(name, functions[i].name) != 0)
            continue;
        if (!real[i])
            real[i] = mg_dynamic_first_symbol(name);
        if (real[i] && (!definition || definition == real[i]))
            return functions[i].choose ? mg_stub_for_choice(functions[i].choose)
                                       : functions[i].replacement;
    }
    return NULL;
}
