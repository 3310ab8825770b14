/* A hash table from handles to the back end's own objects, which embed its nodes. Application
   thread, under the tables' lock. Adding cannot fail: without memory to grow, chains get longer. */
#pragma once

#include "base/compiler.h"
#include "base/hash.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MG_MAP_FIRST_BITS = 8 };

/* The first member of whatever is stored. */
struct mg_node {
    uint64_t key;
    struct mg_node *next;
};

struct mg_map {
    struct mg_node **buckets;
    unsigned shift;
    size_t room; /* how many more nodes may share a bucket before it grows */
    struct mg_node *first_buckets[1 << MG_MAP_FIRST_BITS];
};

/* struct mg_map things = MG_MAP_EMPTY(things); */
#define MG_MAP_EMPTY(map)                                                                          \
    {                                                                                              \
        (map).first_buckets, 64 - MG_MAP_FIRST_BITS, 1 << (MG_MAP_FIRST_BITS - 3),                 \
        {                                                                                          \
            0                                                                                      \
        }                                                                                          \
    }

void mg_map_grow(struct mg_map *map);

MG_INLINE struct mg_node **mg_map_bucket(const struct mg_map *map, uint64_t key)
{
    return &map->buckets[(key * MG_HASH_MULTIPLIER) >> map->shift];
}

MG_INLINE void *mg_map_find(const struct mg_map *map, uint64_t key)
{
    struct mg_node *node = *mg_map_bucket(map, key);

    while (node && MG_UNLIKELY(node->key != key))
        node = node->next;
    return node;
}

/* The key must not be there yet. */
MG_INLINE void mg_map_add(struct mg_map *map, struct mg_node *node, uint64_t key)
{
    struct mg_node **bucket = mg_map_bucket(map, key);

    node->key = key;
    node->next = *bucket;
    *bucket = node;
    if (MG_UNLIKELY(node->next) && --map->room == 0)
        mg_map_grow(map);
}

/* Adds the node only if its bucket is empty, which shows that the key is new. */
MG_INLINE bool mg_map_add_alone(struct mg_map *map, struct mg_node *node, uint64_t key)
{
    struct mg_node **bucket = mg_map_bucket(map, key);

    if (MG_UNLIKELY(*bucket))
        return false;
    *node = (struct mg_node){ .key = key };
    *bucket = node;
    return true;
}

/* Does nothing if the node is not there. */
MG_INLINE void mg_map_remove(struct mg_map *map, const struct mg_node *node)
{
    struct mg_node **link = mg_map_bucket(map, node->key);

    if (MG_LIKELY(*link == node && !node->next)) {
        *link = NULL;
        return;
    }
    while (*link && *link != node)
        link = &(*link)->next;
    if (*link) {
        *link = node->next;
        map->room++;
    }
}
