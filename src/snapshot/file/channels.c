/* Writes and loads channels. Monitor or offline.

   The loader finds equal lists by their hash. It remembers only so many, so a job with nothing to
   share pays little for it. */
#include "snapshot/file/channels.h"

#include "snapshot/file/sections.h"

#include <string.h>

enum { MOST_LISTS = 1 << 15 };

struct mg_channel_cache {
    MG_LIST(struct mg_any_list) lists;
    struct mg_idmap index; /* by hash: the position in `lists`, counted from 1 */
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

/* A copy in the job's arena, which other ranks may have too. `count` is not 0. */
static struct mg_channel *share(struct mg_job *job, const struct mg_channel *channels, size_t count)
{
    if (!job->channel_cache)
        job->channel_cache = MG_NEW(&job->arena, struct mg_channel_cache, 1);
    struct mg_channel_cache *cache = job->channel_cache;
    uint64_t hash = hash_channels(channels, count);
    uint32_t number = mg_idmap_get(&cache->index, hash);
    size_t bytes = count * sizeof *channels;
    const struct mg_any_list *known = number ? &cache->lists.items[number - 1] : NULL;

    if (known && known->count == count && memcmp(known->items, channels, bytes) == 0)
        return known->items;
    struct mg_channel *copy = mg_arena_copy(&job->arena, channels, bytes);
    if (cache->lists.count < MOST_LISTS) {
        *MG_PUSH(&job->arena, cache->lists) = (struct mg_any_list){ copy, .count = count };
        *mg_idmap_at(&job->arena, &cache->index, hash) = (uint32_t)cache->lists.count;
    }
    return copy;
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
    return share(loading->job, channels, count);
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
