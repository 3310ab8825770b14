/* Memory that need not come from malloc: MPI's blocks and windows, the stacks of new threads, and
   the arenas in which Python keeps its small objects. Application thread. */
#include "malloc_guard/heap_profile.h"
#include "malloc_guard/limits.h"
#include "malloc_guard/malloc_guard.h"
#include "malloc_guard/serve.h"
#include "malloc_guard/state.h"
#include "rank/loader/dynamic.h"
#include "rank/thread.h"

#include <errno.h>

/* The thread's counts when it entered MPI_Alloc_mem, to tell whether MPI went to malloc. */
static MG_THREAD_LOCAL uint64_t large_blocks_before, refusal_before;

static struct mg_allocation mpi_allocation(size_t bytes, const void *caller)
{
    return (struct mg_allocation){ MG_ALLOCATOR_MPI, 1, bytes, .caller = caller };
}

bool mg_malloc_before_alloc_mem(size_t bytes)
{
    if (!mg_guard_enter())
        return true;
    int saved_errno = errno;
    struct mg_allocation allocation = mpi_allocation(bytes, __builtin_return_address(0));
    bool admitted = mg_serve_admits(&allocation);
    large_blocks_before = mg_guard_thread.large_blocks;
    refusal_before = mg_guard_thread.refusal_number;
    errno = saved_errno;
    mg_guard_leave();
    return admitted;
}

void mg_malloc_after_alloc_mem(const void *block, size_t bytes)
{
    if (!bytes || !mg_guard_enter())
        return;
    struct mg_allocation allocation = mpi_allocation(bytes, __builtin_return_address(0));
    if (!block && mg_guard_thread.refusal_number == refusal_before) {
        mg_refusals_add(&allocation, MG_LIMIT_SYSTEM);
    } else if (block && bytes >= MG_MEMORY_LARGE_BYTES &&
               mg_guard_thread.large_blocks == large_blocks_before) {
        mg_heap_profile_add(block, bytes, MG_HEAP_PROFILE_MPI, allocation.caller);
        if (mg_heap_profile_lists(block))
            mg_limits_charge((int64_t)bytes);
    }
    mg_guard_leave();
}

void mg_malloc_before_free_mem(const void *block)
{
    if (!mg_guard_enter())
        return;
    struct mg_heap_profile_entry entry = mg_heap_profile_take(block);
    if (entry.kind == MG_HEAP_PROFILE_MPI) {
        mg_heap_profile_drop(entry);
        mg_limits_charge(-(int64_t)entry.bytes);
    } else {
        mg_heap_profile_put_back(block, entry);
    }
    mg_guard_leave();
}

void mg_malloc_before_window(size_t bytes)
{
    if (!mg_guard.uses_mpi || !mg_guard_enter())
        return;
    struct mg_allocation window = { MG_ALLOCATOR_WINDOW, 1, bytes,
                                    .caller = __builtin_return_address(0) };
    if (mg_limits_rule_out(bytes, mg_heap_profile_large_bytes()))
        mg_refusals_add(&window, MG_LIMIT_SYSTEM);
    mg_guard_leave();
}

void mg_malloc_note_thread_failure(const pthread_attr_t *attributes, const void *caller)
{
    enum { GUARD_PAGES_BYTES = 64 << 10 };

    if (!mg_guard.uses_mpi || !mg_guard_enter())
        return;
    struct mg_allocation stack = { MG_ALLOCATOR_THREAD, 1, mg_thread_stack_bytes(attributes),
                                   .caller = caller };
    struct mg_memory_stock stock = mg_limits_take_stock();
    enum mg_limit limit = mg_memory_limit_passed(&stock, stack.item_bytes + GUARD_PAGES_BYTES);
    if (limit != MG_LIMIT_SYSTEM)
        mg_refusals_add(&stack, limit);
    mg_guard_leave();
}

/* PyObjectArenaAllocator. */
static struct arena_allocator {
    void *context;
    void *(*map)(void *context, size_t bytes);
    void (*unmap)(void *context, void *arena, size_t bytes);
} python_arenas;

/* The line that needs a new arena is a fair sample of the lines that fill them. */
static void *map_arena(void *context, size_t bytes)
{
    static uint64_t mapped_bytes;
    void *arena = python_arenas.map(context, bytes);

    if (arena && bytes >= MG_MEMORY_LARGE_BYTES &&
        __atomic_add_fetch(&mapped_bytes, bytes, __ATOMIC_RELAXED) % MG_HEAP_PROFILE_SAMPLE_BYTES <
            bytes &&
        mg_guard_enter()) {
        mg_heap_profile_add(arena, bytes, MG_HEAP_PROFILE_SAMPLE, __builtin_return_address(0));
        mg_guard_leave();
    }
    return arena;
}

static void unmap_arena(void *context, void *arena, size_t bytes)
{
    if (mg_guard_enter()) {
        mg_heap_profile_drop(mg_heap_profile_take(arena));
        mg_guard_leave();
    }
    python_arenas.unmap(context, arena, bytes);
}

void mg_guard_watch_python_arenas(void)
{
    void (*get)(struct arena_allocator *) = mg_dynamic_first_symbol("PyObject_GetArenaAllocator");
    void (*set)(struct arena_allocator *) = mg_dynamic_first_symbol("PyObject_SetArenaAllocator");

    if (!get || !set || python_arenas.map)
        return;
    get(&python_arenas);
    set(&(struct arena_allocator){ python_arenas.context, map_arena, unmap_arena });
}
