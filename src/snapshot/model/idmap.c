/* Open addressing with linear probing, at most half full. Monitor or offline. */
#include "snapshot/model/idmap.h"

#include "base/hash.h"

enum { FIRST_SIZE = 16 };

struct mg_idmap_slot {
    uint64_t key;
    uint32_t value;
};

static struct mg_idmap_slot *probe(const struct mg_idmap *map, uint64_t key)
{
    size_t mask = map->size - 1, at = mg_hash_word(key) & mask;

    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & mask;
    return &map->slots[at];
}

uint32_t mg_idmap_get(const struct mg_idmap *map, uint64_t key)
{
    return map->size ? probe(map, key)->value : 0;
}

static void grow(struct mg_arena *arena, struct mg_idmap *map)
{
    struct mg_idmap old = *map;

    map->size = old.size ? 2 * old.size : FIRST_SIZE;
    map->slots = MG_NEW(arena, struct mg_idmap_slot, map->size);
    for (size_t i = 0; i < old.size; i++)
        if (old.slots[i].value)
            *probe(map, old.slots[i].key) = old.slots[i];
}

uint32_t *mg_idmap_at(struct mg_arena *arena, struct mg_idmap *map, uint64_t key)
{
    if (2 * map->used >= map->size)
        grow(arena, map);
    struct mg_idmap_slot *slot = probe(map, key);
    if (!slot->value) {
        slot->key = key;
        map->used++;
    }
    return &slot->value;
}
