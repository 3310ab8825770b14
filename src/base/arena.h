/* Memory that is freed all at once, and growable lists in it. Monitor or offline, never a rank.

   Allocation does not fail: with no memory left the process says so and exits with status 2. */
#pragma once

#include "base/compiler.h"

#include <stdarg.h>
#include <stddef.h>
#include <string.h>

/* All zero is an empty arena. */
struct mg_arena {
    struct mg_arena_block *blocks;
    size_t heap_bytes;          /* in those that came from malloc */
    struct mg_arena *dependent; /* lives in this one, and is freed with it at the latest; or null */
};

/* Zeroed room for `count` items, aligned for any type. */
void *mg_arena_alloc(struct mg_arena *arena, size_t count, size_t item_bytes);
void *mg_arena_copy(struct mg_arena *arena, const void *source, size_t bytes);
char *mg_arena_printf(struct mg_arena *arena, const char *format, ...) MG_PRINTF(2, 3);
char *mg_arena_vprintf(struct mg_arena *arena, const char *format, va_list values) MG_PRINTF(2, 0);

/* A copy of a string; null for null. */
static inline char *mg_arena_text(struct mg_arena *arena, const char *text)
{
    return text ? mg_arena_copy(arena, text, strlen(text) + 1) : NULL;
}

/* Leaves the arena empty and usable. */
void mg_arena_free(struct mg_arena *arena);

#define MG_NEW(arena, type, count) ((type *)mg_arena_alloc(arena, count, sizeof(type)))

/* All zero is an empty list. A list may also be a view of an array: set `items` and `count`, and
   leave `capacity` zero. */
#define MG_LIST(type)                                                                              \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* Appends a zeroed item and yields its address. Earlier addresses go stale. */
#define MG_PUSH(arena, list)                                                                       \
    ((list).items =                                                                                \
         mg_arena_grow(arena, (list).items, (list).count, &(list).capacity, sizeof *(list).items), \
     &(list).items[(list).count++])

#define MG_EACH(item, list)                                                                        \
    for (__typeof__(*(list).items) *item = (list).items;                                           \
         item && item < (list).items + (list).count; item++)

/* MG_PUSH's workers: they return `items`, moved if need be, with a zeroed item at index `count`. */
void *mg_arena_move(struct mg_arena *arena, void *items, size_t count, size_t *capacity,
                    size_t item_bytes);

static inline void *mg_arena_grow(struct mg_arena *arena, void *items, size_t count,
                                  size_t *capacity, size_t item_bytes)
{
    if (count >= *capacity || !items)
        return mg_arena_move(arena, items, count, capacity, item_bytes);

    /* The owner may have shortened the list, which leaves an old item here. */
    memset((char *)items + count * item_bytes, 0, item_bytes);
    return items;
}
