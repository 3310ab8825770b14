/* The call cache: what the look-ups for a call's arguments gave last time. Application thread; each
   thread has its own cache.

   Programs repeat the same few calls, so the look-ups of communicator, datatype and channel, and
   the hashing, are done once. A repeated call only compares its arguments and copies the result. */
#pragma once

#include "base/compiler.h"
#include "base/hash.h"
#include "record/seq_mask.h"

enum { MG_CACHE_BITS = 6 };

struct mg_cache_key {
    uint64_t site, comm, datatype;
    int64_t count;
    uint64_t detail; /* a message's tag, or a collective's reduction */
    int32_t peer;    /* or root */
    uint32_t call;
};

/* Where a message is counted. */
struct mg_route {
    struct mg_comm_state *comm;
    struct mg_channel *channel; /* null for a wildcard and for MPI_PROC_NULL */
    uint32_t flags;             /* for the request, if the call makes one */
};

struct mg_cache_entry {
    struct mg_cache_key key;
    uint64_t generation;
    struct mg_op op;       /* its entry in the ring, except `order` and `seq` */
    struct mg_route route; /* a collective has only the communicator */

    /* Only for a collective. */
    struct mg_site_total *site_total;
    struct mg_terms terms;
    uint32_t kind; /* of the operation itself, which a non-blocking call only posts */
};

/* The generation changes whenever a handle changes its meaning. That makes every cache entry and
   fast path out of date. It is never 0. */
extern __attribute__((visibility("hidden"))) uint64_t mg_cache_generation;

MG_INLINE uint64_t mg_cache_generation_now(void)
{
    return __atomic_load_n(&mg_cache_generation, __ATOMIC_RELAXED);
}

/* The step is large because a fingerprint adds the generation to an address. A small step could be
   cancelled by a nearby address. */
static inline void mg_cache_outdate(void)
{
    __atomic_fetch_add(&mg_cache_generation, MG_HASH_MULTIPLIER, __ATOMIC_RELAXED);
}

/* The slot where the entry for this key is, or would go. */
MG_INLINE struct mg_cache_entry *mg_cache_slot(struct mg_cache_entry *cache,
                                               struct mg_cache_key key)
{
    uint32_t mixed = (uint32_t)key.site + 9U * (uint32_t)key.peer + ((uint32_t)key.detail << 7) +
                     (uint32_t)key.count;

    return &cache[(mixed * 0x9e3779b1U) >> (32 - MG_CACHE_BITS)];
}

MG_INLINE bool mg_cache_entry_fits(const struct mg_cache_entry *cached, struct mg_cache_key key)
{
    return MG_LIKELY(cached->key.site == key.site) && MG_LIKELY(cached->key.comm == key.comm) &&
           MG_LIKELY(cached->key.datatype == key.datatype) &&
           MG_LIKELY(cached->key.count == key.count) &&
           MG_LIKELY(cached->key.detail == key.detail) && MG_LIKELY(cached->key.peer == key.peer) &&
           MG_LIKELY(cached->key.call == key.call) &&
           MG_LIKELY(cached->generation == mg_cache_generation_now());
}

/* Call this before the look-ups, so that a change of generation during them makes the entry out of
   date. */
MG_INLINE void mg_cache_entry_begin(struct mg_cache_entry *cached, struct mg_cache_key key)
{
    cached->key = key;
    cached->generation = mg_cache_generation_now();
}
