/* Memory that is freed all at once. Monitor or offline, never a rank. */
#include "base/arena.h"

#include "base/compiler.h"

#include "base/message.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Under AddressSanitizer each allocation gets a block of its own, so that overruns are seen. */
enum { SHARED_BLOCK_BYTES = MG_UNDER_ASAN ? 0 : 32768 };

enum { ALIGNMENT = _Alignof(max_align_t), CACHE_LINE = 64, FIRST_CAPACITY = 2 };

/* Filling a large job's memory page by page takes longer than analysing it, so large blocks ask for
   huge pages. An arena's blocks are small until it holds a good many of those, since the last one
   is mostly waste. */
enum {
    HUGE_PAGE_BYTES = 2 << 20,
    LEAST_MAPPED_BYTES = 2 * HUGE_PAGE_BYTES,
    LARGE_ARENA_BYTES = 16 * HUGE_PAGE_BYTES,
    LARGE_SHARED_BLOCK_BYTES = 8 * HUGE_PAGE_BYTES,
};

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

static bool is_mapped(size_t room_bytes)
{
    return !MG_UNDER_ASAN && room_bytes >= LEAST_MAPPED_BYTES;
}

/* Recent kernels align a mapping to huge pages if its length is a multiple of them. */
static size_t mapped_bytes(size_t room_bytes)
{
    return (sizeof(struct mg_arena_block) + room_bytes + HUGE_PAGE_BYTES - 1) &
           -(size_t)HUGE_PAGE_BYTES;
}

static struct mg_arena_block *new_block(size_t room_bytes)
{
    if (!is_mapped(room_bytes))
        return calloc(1, sizeof(struct mg_arena_block) + room_bytes);
    void *block = mmap(NULL, mapped_bytes(room_bytes), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return NULL;
    madvise(block, sizeof(struct mg_arena_block) + room_bytes, MADV_HUGEPAGE);
    return block;
}

static size_t shared_room_bytes(const struct mg_arena *arena)
{
    return !MG_UNDER_ASAN && arena->heap_bytes >= LARGE_ARENA_BYTES
               ? LARGE_SHARED_BLOCK_BYTES - sizeof(struct mg_arena_block)
               : SHARED_BLOCK_BYTES;
}

void *mg_arena_alloc(struct mg_arena *arena, size_t count, size_t item_bytes)
{
    size_t bytes, alignment = alignment_for(item_bytes);
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX / 2)
        give_up(count, item_bytes);

    void *items = arena->blocks ? take(arena->blocks, bytes, alignment) : NULL;
    if (items)
        return items;

    bool is_large = bytes > shared_room_bytes(arena) / 4 || bytes == 0;
    size_t room_bytes = is_large ? bytes + alignment - ALIGNMENT : shared_room_bytes(arena);
    struct mg_arena_block *block = new_block(room_bytes);
    if (!block)
        give_up(count, item_bytes);
    block->room_bytes = room_bytes;
    arena->heap_bytes += is_mapped(room_bytes) ? 0 : room_bytes;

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

void *mg_arena_move(struct mg_arena *arena, void *items, size_t count, size_t *capacity,
                    size_t item_bytes)
{
    *capacity = count < FIRST_CAPACITY ? FIRST_CAPACITY : 2 * count;
    void *moved = mg_arena_alloc(arena, *capacity, item_bytes);
    return count ? memcpy(moved, items, count * item_bytes) : moved;
}

void mg_arena_free(struct mg_arena *arena)
{
    if (arena->dependent)
        mg_arena_free(arena->dependent);
    while (arena->blocks) {
        struct mg_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        if (is_mapped(block->room_bytes))
            munmap(block, mapped_bytes(block->room_bytes));
        else
            free(block);
    }
    *arena = (struct mg_arena){ 0 };
}
