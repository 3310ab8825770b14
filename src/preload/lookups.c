/* Makes dlsym and dladdr agree with the redirected imports. Application thread.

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

static void *_Atomic real_dlsym, *_Atomic real_dladdr, *_Atomic real_dladdr1;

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
    else if (!wants_bare_function(&caller, handle, name))
        stub = mg_stub_for(name, found);
    errno = saved_errno;
    return stub ? stub : found;
}

/* The stub jumps to the result, so either function sees the caller's own return address. */
static void *choose_dlsym(void *const *arguments)
{
    if (is_handle(arguments[0]))
        mg_loads_catch_up(arguments[0]);
    bool is_guarded = mg_name_is_call(arguments[1]) || mg_malloc_may_replace(arguments[1]);
    return is_guarded ? (void *)look_up_call : real_dlsym;
}

/* Some programs find their MPI library's file by the address of one of its functions. */
static int describe_address(const void *address, Dl_info *info)
{
    const void *definition = mg_stub_definition(address);

    return ((__typeof__(dladdr) *)real_dladdr)(definition ? definition : address, info);
}

static int describe_address_fully(const void *address, Dl_info *info, void **extra, int flags)
{
    const void *definition = mg_stub_definition(address);

    return ((__typeof__(dladdr1) *)real_dladdr1)(definition ? definition : address, info, extra,
                                                 flags);
}

static void *_Atomic *find_real(const char *name)
{
    return strcmp(name, "dlsym") == 0     ? &real_dlsym
           : strcmp(name, "dladdr") == 0  ? &real_dladdr
           : strcmp(name, "dladdr1") == 0 ? &real_dladdr1
                                          : NULL;
}

bool mg_lookup_is_wanted(const char *name)
{
    return name[0] == 'd' && find_real(name);
}

void *mg_lookup_replacement(const char *name, const void *definition)
{
    void *_Atomic *real = find_real(name);

    if (!real)
        return NULL;
    if (!*real)
        *real = mg_dynamic_first_symbol(name);
    if (!*real || (definition && definition != *real))
        return NULL;
    if (real == &real_dlsym)
        return mg_stub_for_choice(choose_dlsym);
    return real == &real_dladdr ? (void *)describe_address : (void *)describe_address_fully;
}
