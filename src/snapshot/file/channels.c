/* Remembers recent lists of channels by their hash. The table has a fixed size and forgets on a
   collision, so a job with nothing to share pays little for it. Monitor or offline. */
#include "snapshot/file/channels.h"

#include <string.h>

enum { LEAST_SLOTS = 16, MOST_SLOTS = 1 << 16 };

struct slot {
    struct mg_channel *channels;
    uint32_t count, hash;
};

struct mg_channel_cache {
    struct slot *slots;
    size_t size; /* a power of two */
};

void mg_channels_shift(struct mg_channel *channels, size_t count, int32_t distance)
{
    for (size_t i = 0; i < count; i++)
        channels[i].peer = (int32_t)((uint32_t)channels[i].peer + (uint32_t)distance);
}

static uint64_t hash_channels(const struct mg_channel *channels, size_t count)
{
    uint64_t hash = 0;

    for (const struct mg_channel *each = channels; each < channels + count; each++) {
        uint64_t address = (uint64_t)(uint32_t)each->peer << 32 | (uint32_t)each->tag;
        hash = mg_hash_extend(hash, mg_hash_word(each->comm_id + each->last_bytes) ^
                                        mg_hash_extend(address, each->count));
    }
    return hash;
}

static struct mg_channel_cache *cache_of(struct mg_job *job, int32_t world_size)
{
    if (job->channel_cache)
        return job->channel_cache;
    struct mg_channel_cache *cache = MG_NEW(&job->arena, struct mg_channel_cache, 1);

    cache->size = LEAST_SLOTS;
    while (cache->size < MOST_SLOTS && cache->size < (size_t)world_size)
        cache->size *= 2;
    cache->slots = MG_NEW(&job->arena, struct slot, cache->size);
    return job->channel_cache = cache;
}

struct mg_channel *mg_channels_keep(struct mg_job *job, int32_t world_size,
                                    const struct mg_channel *channels, size_t count)
{
    const struct mg_channel_cache *cache = cache_of(job, world_size);
    uint64_t hash = hash_channels(channels, count);
    struct slot *slot = &cache->slots[hash >> 32 & (cache->size - 1)];
    size_t bytes = count * sizeof *channels;

    if (slot->hash != (uint32_t)hash || slot->count != count ||
        memcmp(slot->channels, channels, bytes) != 0) {
        *slot = (struct slot){ MG_NEW(&job->arena, struct mg_channel, count), (uint32_t)count,
                               (uint32_t)hash };
        memcpy(slot->channels, channels, bytes);
    }
    return slot->channels;
}
