/* Finds the allocator that comes after the guard. Application thread, at the first allocation. */
#include "malloc_guard/next.h"

#include <dlfcn.h>
#include <stdalign.h>
#include <string.h>

MG_HOT_DATA alignas(64) struct mg_next_allocator mg_next;
alignas(max_align_t) unsigned char mg_next_early_pool[MG_NEXT_EARLY_BYTES];

static bool share_a_module(const void *a, const void *b)
{
    Dl_info of_a, of_b;
    return dladdr(a, &of_a) && dladdr(b, &of_b) && of_a.dli_fbase == of_b.dli_fbase;
}

bool mg_next_look_up(void)
{
    static MG_THREAD_LOCAL volatile bool resolving;

    if (resolving)
        return false;

    /* Threads that race here store the same values. */
    resolving = true;
#define RESOLVE(name) mg_next.name = (__typeof__(mg_next.name))dlsym(RTLD_NEXT, #name)
    RESOLVE(free);
    RESOLVE(malloc);
    RESOLVE(calloc);
    RESOLVE(realloc);
    RESOLVE(posix_memalign);
    RESOLVE(aligned_alloc);
    RESOLVE(memalign);
    RESOLVE(valloc);
    RESOLVE(pvalloc);
#undef RESOLVE
    mg_next.first_realloc = (__typeof__(mg_next.first_realloc))dlsym(RTLD_DEFAULT, "realloc");
    resolving = false;
    atomic_store_explicit(&mg_next.is_resolved, true, memory_order_release);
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
    void *function = dlsym(RTLD_NEXT, "malloc_usable_size");
    return share_a_module(function, (void *)mg_next.malloc) ? (mg_usable_size_fn *)function : NULL;
}
