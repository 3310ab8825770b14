/* Finds the allocator that comes after the guard. Application thread, at the first allocation. */
#include "malloc_guard/next.h"

#include <dlfcn.h>
#include <link.h>
#include <stdalign.h>
#include <string.h>

MG_HOT_DATA alignas(64) struct mg_next_allocator mg_next_allocator;
alignas(max_align_t) unsigned char mg_next_early_pool[MG_NEXT_EARLY_BYTES];

#ifdef __x86_64__
#define VERSION(x86_64) "GLIBC_" x86_64
#else
#define VERSION(x86_64) "GLIBC_2.17"
#endif

static const struct link_map *module_of(const void *function)
{
    Dl_info info;
    struct link_map *module = NULL;
    dladdr1(function, &info, (void **)&module, RTLD_DL_LINKMAP);
    return module;
}

/* A program asks for glibc's version of the name, and gets the first definition that has either
   this or none. libc_malloc_debug.so has nothing else, and so is hidden from dlsym. */
static void *find(void *scope, const char *name, const char *version)
{
    void *plain = dlsym(scope, name), *versioned = dlvsym(scope, name, version);
    if (plain != versioned)
        for (const struct link_map *module = module_of(versioned), *other = module_of(plain);
             module; module = module->l_next)
            if (module->l_next == other)
                return versioned;
    return plain;
}

bool mg_next_look_up(void)
{
    static MG_THREAD_LOCAL volatile bool resolving;

    if (resolving)
        return false;

    /* Threads that race here store the same values. */
    resolving = true;
#define RESOLVE(name, version) mg_next_allocator.name = find(RTLD_NEXT, #name, VERSION(version))
    RESOLVE(free, "2.2.5");
    RESOLVE(malloc, "2.2.5");
    RESOLVE(calloc, "2.2.5");
    RESOLVE(realloc, "2.2.5");
    RESOLVE(posix_memalign, "2.2.5");
    RESOLVE(aligned_alloc, "2.16");
    RESOLVE(memalign, "2.2.5");
    RESOLVE(valloc, "2.2.5");
    RESOLVE(pvalloc, "2.2.5");
#undef RESOLVE
    mg_next_allocator.first_realloc = find(RTLD_DEFAULT, "realloc", VERSION("2.2.5"));
    resolving = false;
    atomic_store_explicit(&mg_next_allocator.is_resolved, true, memory_order_release);
    return true;
}

void *mg_next_early_alloc(size_t bytes)
{
    static atomic_size_t used_bytes;

    if (bytes >= MG_NEXT_EARLY_BYTES)
        return NULL;
    size_t rounded_bytes = (bytes | (alignof(max_align_t) - 1)) + 1;
    size_t offset = atomic_fetch_add(&used_bytes, rounded_bytes);
    return offset + rounded_bytes <= MG_NEXT_EARLY_BYTES ? mg_next_early_pool + offset : NULL;
}

void mg_next_early_copy(void *target, const void *block, size_t bytes)
{
    size_t most_bytes = (size_t)(mg_next_early_pool + MG_NEXT_EARLY_BYTES - (unsigned char *)block);
    memcpy(target, block, bytes < most_bytes ? bytes : most_bytes);
}

mg_usable_size_fn *mg_next_usable_size(void)
{
    void *function = find(RTLD_NEXT, "malloc_usable_size", VERSION("2.2.5"));
    return module_of(function) == module_of((void *)mg_next_allocator.malloc) ? function : NULL;
}
