/* Makes, replaces and resizes the entries of a thread's call cache. Application thread. */
#include "interpose/cache/call_cache.h"

#include "interpose/objects/digest.h"
#include "interpose/objects/types.h"

#include <string.h>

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

struct mg_cache_entry *mg_cache_claim(struct mg_cache *cache, uint64_t fingerprint, int64_t count,
                                      const struct mg_frame *frame)
{
    struct mg_cache_entry *cached = choose(cache, fingerprint);
    size_t arg_count = mg_call_params(frame->call).count;

    if (MG_UNLIKELY(cached->holds || cache->is_closed))
        cached = &cache->unkept;
    cached->fingerprint = fingerprint;
    cached->count = count;
    cached->type = NULL;
    cached->frame = *frame;
    cached->frame.args = cached->args;
    cached->frame.duties = 0;
    if (arg_count <= MG_CACHE_ARGS)
        memcpy(cached->args, frame->args, arg_count * sizeof *cached->args);
    return cached;
}

MG_HOT void mg_cache_resize(struct mg_cache_entry *cached, int64_t count)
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

void mg_cache_close(struct mg_cache *cache)
{
    for (size_t i = 0; !cache->is_closed && i < MG_LENGTH(cache->entries); i++)
        cache->entries[i].fingerprint = 0;
    cache->is_closed = true;
}
