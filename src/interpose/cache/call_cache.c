/* Makes, replaces and resizes the entries of a thread's call cache. Application thread. */
#include "interpose/cache/call_cache.h"

#include "interpose/objects/digest.h"
#include "interpose/objects/types.h"

MG_HOT_DATA uint64_t mg_cache_generation = MG_HASH_MULTIPLIER;
MG_HOT_DATA uint64_t mg_cache_factors[] = { 0xbf58476d1ce4e5b9, 0x94d049bb133111eb };

/* Evicting always the same of the two would let two busy calls keep evicting each other. */
static struct mg_cache_entry *choose(struct mg_cache *cache, uint64_t fingerprint)
{
    struct mg_cache_entry *first = mg_cache_slot(cache, fingerprint, 0),
                          *second = mg_cache_slot(cache, fingerprint, 1);

    if (!first->fingerprint || first->fingerprint == fingerprint)
        return first;
    if (!second->fingerprint || second->fingerprint == fingerprint)
        return second;
    return ++cache->evictions * MG_HASH_MULTIPLIER >> 62 ? first : second;
}

struct mg_cache_entry *mg_cache_claim(struct mg_cache *cache, uint64_t fingerprint, int64_t count)
{
    struct mg_cache_entry *cached = choose(cache, fingerprint);

    if (MG_UNLIKELY(cached->frame.duties))
        cached = &cache->unkept;
    cached->fingerprint = fingerprint;
    cached->count = count;
    cached->guard = 0;
    cached->successor = cached;
    return cached;
}

MG_INLINE void resize(struct mg_cache_entry *cached, int64_t count)
{
    const struct mg_type *type = cached->type;
    struct mg_amount amount = mg_amount_of((uint64_t)count, type->bytes, &type->signature);

    cached->count = count;
    cached->op.bytes = amount.bytes;
    cached->op.signature = amount.signature;
    cached->op.elements = amount.elements;
    cached->step.bytes = mg_step_of(&cached->op).bytes;
    mg_digest_set_amount(cached, amount.bytes, amount.signature);
}

/* A mixture of basic types needs a loop, and with it many registers. */
static MG_NOINLINE void resize_mixture(struct mg_cache_entry *cached, int64_t count)
{
    resize(cached, count);
}

MG_HOT void mg_cache_resize(struct mg_cache_entry *cached, int64_t count)
{
    if (MG_LIKELY(cached->type->signature.unit))
        resize(cached, count);
    else
        resize_mixture(cached, count);
}
