/* A hash table from 64-bit keys to small numbers. Monitor or offline. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

/* All zero is an empty table. The value 0 means absent, so callers store an index plus one. */
struct mg_idmap {
    struct mg_idmap_slot *slots;
    size_t used, size;
};

uint32_t mg_idmap_get(const struct mg_idmap *map, uint64_t key);

/* The key's value, to read or to set. The pointer goes stale at the next call. */
uint32_t *mg_idmap_at(struct mg_arena *arena, struct mg_idmap *map, uint64_t key);
