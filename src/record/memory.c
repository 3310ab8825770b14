/* Checks and arithmetic on a rank's memory figures. Any context. */
#include "record/memory.h"

#include <stddef.h>

bool mg_memory_is_used(const struct mg_memory *memory)
{
    return memory->refused || memory->heap_bytes || memory->at_death.at_ms;
}

void mg_memory_sanitize(struct mg_memory *memory)
{
    for (size_t i = 0; i < MG_MEMORY_REFUSALS; i++) {
        struct mg_refusal *refusal = &memory->refusals[i];
        if (!refusal->number || refusal->allocator >= MG_ALLOCATORS || refusal->limit >= MG_LIMITS)
            *refusal = (struct mg_refusal){ 0 };
    }
    for (size_t i = 0; i < MG_MEMORY_HOLDERS; i++)
        if (!mg_memory_held_bytes(&memory->holders[i]))
            memory->holders[i] = (struct mg_holder){ 0 };
}

static void locate_frames(uint64_t *frames, mg_locate_fn *locate, void *context)
{
    for (size_t i = 0; i < MG_MEMORY_FRAMES; i++)
        frames[i] = locate(frames[i], false, context);
}

void mg_memory_locate(struct mg_memory *memory, mg_locate_fn *locate, void *context)
{
    for (size_t i = 0; i < MG_MEMORY_REFUSALS; i++) {
        struct mg_refusal *refusal = &memory->refusals[i];
        locate_frames(refusal->frames, locate, context);
        refusal->call_site = locate(refusal->call_site, false, context);
    }
    for (size_t i = 0; i < MG_MEMORY_HOLDERS; i++)
        locate_frames(memory->holders[i].frames, locate, context);
}

const char *mg_memory_allocator_name(enum mg_allocator allocator)
{
    static const char *const names[MG_ALLOCATORS] = {
        [MG_ALLOCATOR_MALLOC] = "malloc",
        [MG_ALLOCATOR_CALLOC] = "calloc",
        [MG_ALLOCATOR_REALLOC] = "realloc",
        [MG_ALLOCATOR_REALLOCARRAY] = "reallocarray",
        [MG_ALLOCATOR_POSIX_MEMALIGN] = "posix_memalign",
        [MG_ALLOCATOR_ALIGNED_ALLOC] = "aligned_alloc",
        [MG_ALLOCATOR_MEMALIGN] = "memalign",
        [MG_ALLOCATOR_VALLOC] = "valloc",
        [MG_ALLOCATOR_PVALLOC] = "pvalloc",
        [MG_ALLOCATOR_MPI] = "MPI_Alloc_mem",
        [MG_ALLOCATOR_THREAD] = "pthread_create",
        [MG_ALLOCATOR_WINDOW] = "window allocation",
    };
    return names[allocator];
}

uint64_t mg_memory_refused_bytes(const struct mg_refusal *refusal)
{
    uint64_t bytes;
    return __builtin_mul_overflow(refusal->items, refusal->item_bytes, &bytes) ? UINT64_MAX : bytes;
}

const char *mg_memory_limit_name(enum mg_limit limit)
{
    static const char *const names[MG_LIMITS] = {
        [MG_LIMIT_ADDRESS] = "ulimit -v",
        [MG_LIMIT_DATA] = "ulimit -d",
        [MG_LIMIT_BUDGET] = "MPIGUARD_MEM_LIMIT",
    };
    return names[limit];
}

uint64_t mg_memory_limit_bytes(const struct mg_memory_stock *stock, enum mg_limit limit)
{
    if (limit == MG_LIMIT_BUDGET)
        return stock->budget_bytes;
    return limit == MG_LIMIT_DATA ? stock->data_limit_bytes : stock->address_limit_bytes;
}

uint64_t mg_memory_used_bytes(const struct mg_memory_stock *stock, enum mg_limit limit)
{
    if (limit == MG_LIMIT_BUDGET)
        return stock->heap_bytes;
    return limit == MG_LIMIT_DATA ? stock->data_bytes : stock->virtual_bytes;
}

enum mg_limit mg_memory_limit_passed(const struct mg_memory_stock *stock, uint64_t bytes)
{
    enum mg_limit tightest = MG_LIMIT_SYSTEM;
    uint64_t least_room_bytes = bytes;

    for (enum mg_limit limit = MG_LIMIT_ADDRESS; limit <= MG_LIMIT_DATA; limit++) {
        uint64_t limit_bytes = mg_memory_limit_bytes(stock, limit);
        uint64_t used_bytes = mg_memory_used_bytes(stock, limit);
        uint64_t room_bytes = limit_bytes > used_bytes ? limit_bytes - used_bytes : 0;
        if (limit_bytes && limit_bytes != UINT64_MAX && room_bytes < least_room_bytes) {
            tightest = limit;
            least_room_bytes = room_bytes;
        }
    }
    return tightest;
}
