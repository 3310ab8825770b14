/* Who holds the heap: every large block, and a sample of the small ones, under the stack that
   allocated it. Application thread, and busy but for mg_ledger_lists. */
#ifndef MG_MALLOC_GUARD_LEDGER_H
#define MG_MALLOC_GUARD_LEDGER_H

#include "base/compiler.h"
#include "base/hash.h"

#include <stdatomic.h>
#include <stdbool.h>

enum {
    /* One small block is sampled for this many bytes allocated, and stands for all of them. */
    MG_LEDGER_SAMPLE_BYTES = 1 << 20,

    MG_LEDGER_BUCKET_BITS = 11,
    MG_LEDGER_BUCKET_KEYS = 7,
    MG_LEDGER_NEIGHBOURHOOD_BITS = 18,
};

enum mg_ledger_kind {
    MG_LEDGER_NONE,
    MG_LEDGER_LARGE,
    MG_LEDGER_SAMPLE,
    MG_LEDGER_MPI, /* from MPI_Alloc_mem, which did not get it from malloc */
};

struct mg_ledger_entry {
    uint64_t bytes : 48;
    uint64_t holder : 14;
    uint64_t kind : 2;
};

/* Every free reads the first line of one bucket, without the lock. Neighbouring blocks share a
   bucket, so that line is nearly always in the cache, and it is written only when a listed block
   comes or goes. */
struct mg_ledger_bucket {
    _Alignas(64) _Atomic uint64_t keys_used;
    _Atomic uintptr_t keys[MG_LEDGER_BUCKET_KEYS];
    struct mg_ledger_entry entries[MG_LEDGER_BUCKET_KEYS];
};

extern struct mg_ledger_bucket mg_ledger_buckets[] __attribute__((visibility("hidden")));

/* Not the address itself, which would hide the block from a leak checker. 0 is no key. */
MG_INLINE uintptr_t mg_ledger_key(const void *block)
{
    return ~(uintptr_t)block;
}

MG_INLINE struct mg_ledger_bucket *mg_ledger_bucket(const void *block)
{
    uint32_t neighbourhood = (uint32_t)((uintptr_t)block >> MG_LEDGER_NEIGHBOURHOOD_BITS);
    uint32_t hash = neighbourhood * (uint32_t)(MG_HASH_MULTIPLIER >> 32);
    return &mg_ledger_buckets[hash >> (32 - MG_LEDGER_BUCKET_BITS)];
}

MG_INLINE bool mg_ledger_lists(const void *block)
{
    struct mg_ledger_bucket *bucket = mg_ledger_bucket(block);
    uint64_t count = atomic_load_explicit(&bucket->keys_used, memory_order_relaxed);
    for (uint64_t i = 0; MG_UNLIKELY(i < count); i++)
        if (atomic_load_explicit(&bucket->keys[i], memory_order_relaxed) == mg_ledger_key(block))
            return true;
    return false;
}

void mg_ledger_add(const void *block, size_t bytes, enum mg_ledger_kind kind, const void *caller);

/* Lists a block under no holder, only so that its free takes the slow path. False if it cannot. */
bool mg_ledger_divert(const void *block);

/* Takes a block off the list before the allocator can give its address to another thread. Its
   holder keeps the bytes until the entry is dropped, or put back because realloc has failed. */
struct mg_ledger_entry mg_ledger_take(const void *block);
void mg_ledger_drop(struct mg_ledger_entry entry);
void mg_ledger_put_back(const void *block, struct mg_ledger_entry entry);

/* All live blocks, the small ones estimated. Async-signal-safe. */
uint64_t mg_ledger_heap_bytes(void);

/* The allocator's large blocks alone, exactly. */
uint64_t mg_ledger_large_bytes(void);

#endif
