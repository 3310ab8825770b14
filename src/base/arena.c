/* Memory that is freed all at once. Monitor or offline, never a rank. */
#include "base/arena.h"

#include "base/message.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Under AddressSanitizer each allocation gets a block of its own, so that overruns are seen. */
#if defined(__SANITIZE_ADDRESS__)
#define SHARED_BLOCK_BYTES 0
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SHARED_BLOCK_BYTES 0
#endif
#endif
#ifndef SHARED_BLOCK_BYTES
#define SHARED_BLOCK_BYTES 32768
#endif

enum { ALIGNMENT = _Alignof(max_align_t), CACHE_LINE = 64, FIRST_CAPACITY = 2 };

struct mg_arena_block {
    struct mg_arena_block *next;
    size_t used_bytes, room_bytes;
    _Alignas(ALIGNMENT) unsigned char room[];
};

static _Noreturn void give_up(size_t count, size_t item_bytes)
{
    mg_message("out of memory: no room for %zu items of %zu bytes", count, item_bytes);
    _exit(2);
}

/* Parts of the record are aligned to cache lines, and a type's size is a multiple of its alignment.
 */
static size_t alignment_for(size_t item_bytes)
{
    return item_bytes % CACHE_LINE == 0 ? CACHE_LINE : ALIGNMENT;
}

static void *take(struct mg_arena_block *block, size_t bytes, size_t alignment)
{
    size_t padding = -(uintptr_t)(block->room + block->used_bytes) & (alignment - 1);
    if (padding + bytes > block->room_bytes - block->used_bytes)
        return NULL;
    block->used_bytes += padding + bytes;
    return block->room + block->used_bytes - bytes;
}

void *mg_arena_alloc(struct mg_arena *arena, size_t count, size_t item_bytes)
{
    size_t bytes, alignment = alignment_for(item_bytes);
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX / 2)
        give_up(count, item_bytes);

    void *items = arena->blocks ? take(arena->blocks, bytes, alignment) : NULL;
    if (items)
        return items;

    bool is_large = bytes * 4 >= SHARED_BLOCK_BYTES + 1 || bytes == 0;
    size_t room_bytes = is_large ? bytes + alignment - ALIGNMENT : SHARED_BLOCK_BYTES;
    struct mg_arena_block *block = calloc(1, sizeof *block + room_bytes);
    if (!block)
        give_up(count, item_bytes);
    block->room_bytes = room_bytes;

    /* A large block goes second, so that the room left in the first stays in use. */
    struct mg_arena_block **link =
        is_large && arena->blocks ? &arena->blocks->next : &arena->blocks;
    block->next = *link;
    *link = block;
    return take(block, bytes, alignment);
}

void *mg_arena_copy(struct mg_arena *arena, const void *source, size_t bytes)
{
    void *copy = mg_arena_alloc(arena, 1, bytes);
    return bytes ? memcpy(copy, source, bytes) : copy;
}

char *mg_arena_printf(struct mg_arena *arena, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char *text = mg_arena_vprintf(arena, format, values);
    va_end(values);
    return text;
}

char *mg_arena_vprintf(struct mg_arena *arena, const char *format, va_list values)
{
    char short_text[256];
    va_list trial;
    va_copy(trial, values);
    int written = vsnprintf(short_text, sizeof short_text, format, trial);
    va_end(trial);

    size_t length = written < 0 ? 0 : (size_t)written;
    char *text = mg_arena_alloc(arena, length + 1, 1);
    if (length < sizeof short_text)
        memcpy(text, short_text, length);
    else
        vsnprintf(text, length + 1, format, values);
    return text;
}

void *mg_arena_grow(struct mg_arena *arena, void *items, size_t count, size_t *capacity,
                    size_t item_bytes)
{
    if (count < *capacity) {
        /* The owner may have shortened the list, which leaves an old item here. */
        memset((char *)items + count * item_bytes, 0, item_bytes);
        return items;
    }
    *capacity = count < FIRST_CAPACITY ? FIRST_CAPACITY : 2 * count;
    void *moved = mg_arena_alloc(arena, *capacity, item_bytes);
    return count ? memcpy(moved, items, count * item_bytes) : moved;
}

void mg_arena_free(struct mg_arena *arena)
{
    while (arena->blocks) {
        struct mg_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}
