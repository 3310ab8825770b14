/* Growth of the handle tables. Application thread, under the tables' lock. */
#include "interpose/objects/map.h"

#include "interpose/objects/tables.h"

void mg_map_grow(struct mg_map *map)
{
    size_t old_size = (size_t)1 << (64 - map->shift);
    struct mg_node **old = map->buckets;
    struct mg_node **grown = mg_tables_alloc(2 * old_size * sizeof(struct mg_node *));

    map->room = old_size / 8;
    if (!grown)
        return;
    map->buckets = grown;
    map->shift--;
    for (size_t i = 0; i < old_size; i++) {
        for (struct mg_node *node = old[i], *next; node; node = next) {
            struct mg_node **bucket = mg_map_bucket(map, node->key);

            next = node->next;
            node->next = *bucket;
            *bucket = node;
        }
    }
    if (old != map->first_buckets)
        mg_tables_free(old);
}
