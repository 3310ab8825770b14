/* Writes and loads channels. Monitor or offline.

   The loader finds equal lists by their hash. Its table has a fixed size and forgets a list on a
   collision, so a job with nothing to share pays little for it. */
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

/* A copy in the job's arena, which other ranks may have too. `count` is not 0. */
static struct mg_channel *share(struct mg_job *job, int32_t world_size,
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

void mg_channels_write(struct mg_section_writer *writer, unsigned tag, const void *owner)
{
    const struct mg_rank *rank = owner;
    struct mg_channel *channels = rank->channels.items;
    struct mg_arena scratch = { 0 };

    if (rank->peer_base) {
        channels = mg_arena_copy(&scratch, channels, rank->channels.count * sizeof *channels);
        mg_channels_shift(channels, rank->channels.count, rank->peer_base);
    }
    mg_section_write(writer, tag, channels, rank->channels.count, sizeof *channels);
    mg_arena_free(&scratch);
}

static struct mg_channel *take_channels(struct mg_loading *loading, int32_t world_rank)
{
    size_t count = loading->section.count;
    bool sound = true;

    if (count > loading->scratch_channels.capacity) {
        loading->scratch_channels.capacity = 2 * count;
        loading->scratch_channels.items =
            MG_NEW(&loading->reader.arena, struct mg_channel, 2 * count);
    }
    struct mg_channel *channels = loading->scratch_channels.items;
    memset(channels, 0, count * sizeof *channels);
    mg_section_copy(&loading->section, channels, count, sizeof *channels);
    for (size_t i = 0; i < count; i++)
        sound &= mg_check_channel(&channels[i]);
    mg_loading_require(loading, sound, MG_SNAPSHOT_IMPOSSIBLE);
    mg_channels_shift(channels, count, -world_rank);
    return share(loading->job, loading->file.world_size, channels, count);
}

void mg_channels_load(struct mg_loading *loading, void *owner)
{
    const struct mg_section *section = &loading->section;
    struct mg_rank *rank = owner;

    if (!section->repeated) {
        if (!mg_loading_afford(loading, section->count, sizeof(struct mg_channel)))
            return;
        loading->latest[section->tag] = take_channels(loading, rank->world_rank);
        loading->latest_peer_base = rank->world_rank;
    }
    rank->peer_base = loading->latest_peer_base;
    rank->channels.items = loading->latest[section->tag];
    rank->channels.count = section->count;
}
