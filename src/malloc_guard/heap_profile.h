/* The heap profile: every large block, and a sample of the small ones, under the stack that
   allocated it. Application thread. The thread must be inside the guard, except to ask whether a
   block is listed. */
#pragma once

#include "base/compiler.h"
#include "record/memory.h"

#include <stdatomic.h>
#include <stddef.h>

enum {
    /* One small block is sampled for this many bytes allocated, and stands for all of them. */
    MG_HEAP_PROFILE_SAMPLE_BYTES = 1 << 20,

    MG_HEAP_PROFILE_BUCKET_BITS = 11,
    MG_HEAP_PROFILE_NEIGHBOURHOOD_BITS = 18,
};

enum mg_heap_profile_kind {
    MG_HEAP_PROFILE_NONE,
    MG_HEAP_PROFILE_LARGE,
    MG_HEAP_PROFILE_SAMPLE,
    MG_HEAP_PROFILE_MPI, /* from MPI_Alloc_mem, which did not get it from malloc */
};

struct mg_heap_profile_entry {
    uint64_t bytes : 48;
    uint64_t holder : 14;
    uint64_t kind : 2;
};

/* For each bucket, the marks of the blocks in it. Every free reads one, without the lock. */
extern _Atomic uint8_t mg_heap_profile_marks[1 << MG_HEAP_PROFILE_BUCKET_BITS]
    __attribute__((visibility("hidden")));

/* Nearby addresses form a neighbourhood, and consecutive neighbourhoods lie 1.618 buckets apart.
   A much-used part of the heap therefore needs only a few cache lines of marks, and arenas that
   are a power of two apart do not share buckets. */
MG_INLINE size_t mg_heap_profile_bucket_index(const void *block)
{
    const uint32_t step = (uint32_t)(1.618034 * (1 << (32 - MG_HEAP_PROFILE_BUCKET_BITS))) | 1;
    uint32_t neighbourhood = (uint32_t)((uintptr_t)block >> MG_HEAP_PROFILE_NEIGHBOURHOOD_BITS);
    return neighbourhood * step >> (32 - MG_HEAP_PROFILE_BUCKET_BITS);
}

/* The number of a bit. Blocks are aligned to 16 bytes. */
MG_INLINE unsigned mg_heap_profile_mark(const void *block)
{
    return (uintptr_t)block / 16 % 8;
}

/* False only for a block that is not listed. */
MG_INLINE bool mg_heap_profile_may_list(const void *block)
{
    _Atomic uint8_t *marks = &mg_heap_profile_marks[mg_heap_profile_bucket_index(block)];
    return atomic_load_explicit(marks, memory_order_relaxed) >> mg_heap_profile_mark(block) & 1;
}

/* Takes no lock. */
bool mg_heap_profile_lists(const void *block);

void mg_heap_profile_add(const void *block, size_t bytes, enum mg_heap_profile_kind kind,
                         const void *caller);

/* Lists a block under no holder, only so that its free takes the slow path. False if it cannot. */
bool mg_heap_profile_divert(const void *block);

/* Takes a block off the list before the allocator can give its address to another thread. Its
   holder keeps the bytes until the entry is dropped, or put back because realloc has failed. */
struct mg_heap_profile_entry mg_heap_profile_take(const void *block);
void mg_heap_profile_drop(struct mg_heap_profile_entry entry);
void mg_heap_profile_put_back(const void *block, struct mg_heap_profile_entry entry);

/* Fills zeroed `frames` with the stack from `caller` outwards, Python's included. Keeps errno. */
void mg_heap_profile_unwind(uint64_t frames[MG_MEMORY_FRAMES], const void *caller);

/* All live blocks, the small ones estimated. Async-signal-safe. */
uint64_t mg_heap_profile_heap_bytes(void);

/* The allocator's large blocks alone, exactly. */
uint64_t mg_heap_profile_large_bytes(void);
