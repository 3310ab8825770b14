/* The allocator that comes after the guard: glibc's, jemalloc, tcmalloc or a sanitizer's.
   Application thread, from the dynamic loader's start-up on. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MG_NEXT_EARLY_BYTES = 4096 };

struct mg_next_allocator {
    atomic_bool is_resolved;
    void *(*malloc)(size_t bytes);
    void (*free)(void *block);
    void *(*calloc)(size_t items, size_t item_bytes);
    void *(*realloc)(void *block, size_t bytes);
    int (*posix_memalign)(void **block, size_t alignment, size_t bytes);
    void *(*aligned_alloc)(size_t alignment, size_t bytes);
    void *(*memalign)(size_t alignment, size_t bytes);
    void *(*valloc)(size_t bytes);
    void *(*pvalloc)(size_t bytes);

    /* The realloc that the program itself reaches: the guard's, or one in front of it. */
    void *(*first_realloc)(void *block, size_t bytes);
};

extern struct mg_next_allocator mg_next_allocator __attribute__((visibility("hidden")));
extern unsigned char mg_next_early_pool[MG_NEXT_EARLY_BYTES] __attribute__((visibility("hidden")));

MG_COLD bool mg_next_look_up(void);

/* Fills `mg_next_allocator`. Returns false when called from inside that look-up, which may
 * allocate. */
static inline bool mg_next_resolve(void)
{
    return atomic_load_explicit(&mg_next_allocator.is_resolved, memory_order_acquire) ||
           mg_next_look_up();
}

/* Zeroed memory for the look-up itself, never reused; or null. */
void *mg_next_early_alloc(size_t bytes);

/* Copies as much of an early block as may belong to it, up to `bytes`. */
void mg_next_early_copy(void *target, const void *block, size_t bytes);

static inline bool mg_next_is_early(const void *block)
{
    return (uintptr_t)block - (uintptr_t)mg_next_early_pool < MG_NEXT_EARLY_BYTES;
}

typedef size_t mg_usable_size_fn(void *block);

/* Its malloc_usable_size, or null if it has none of its own. */
mg_usable_size_fn *mg_next_usable_size(void);
