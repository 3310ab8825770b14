/* The allocator family that the front library exports, and its fast path. Application thread,
   from the dynamic loader's start-up on.

   A small request costs a comparison and a subtraction in the thread's own memory. A free
   reads one byte of the heap profile. Neither writes anything that another thread reads. */
#include "malloc_guard/heap_profile.h"
#include "malloc_guard/serve.h"
#include "malloc_guard/state.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#define CALLER __builtin_return_address(0)

/* The fast path then lies in one cache line, wherever the linker puts the function. */
#define IN_ONE_LINE __attribute__((aligned(64)))

/* A thread that never gets credit comes here on every call. When the guard steps aside, the call
   is a jump, which leaves no frame of ours on the stack. */
#define ASIDE_OR(call, served)                                                                     \
    (MG_UNLIKELY(mg_guard.steps_aside) ? mg_next_allocator.call : (served))

static MG_COLD void *failed(enum mg_allocator allocator, size_t items, size_t item_bytes,
                            const void *caller)
{
    mg_serve_failure(&(struct mg_allocation){ allocator, items, item_bytes, .caller = caller });
    return NULL;
}

/* A thread has credit only once it has been through the slow path, which resolves
 * `mg_next_allocator`. */
MG_INLINE bool spend_credit(size_t bytes)
{
    if (MG_UNLIKELY(bytes >= mg_guard_thread.credit_bytes))
        return false;
    mg_guard_thread.credit_bytes -= bytes;
    return true;
}

MG_EXPORT MG_HOT IN_ONE_LINE void *malloc(size_t bytes)
{
    if (!spend_credit(bytes))
        return ASIDE_OR(malloc(bytes),
                        mg_serve_allocation(MG_ALLOCATOR_MALLOC, 1, bytes, 0, NULL, CALLER));
    void *block = mg_next_allocator.malloc(bytes);
    return MG_LIKELY(block) ? block : failed(MG_ALLOCATOR_MALLOC, 1, bytes, CALLER);
}

MG_EXPORT MG_HOT IN_ONE_LINE void free(void *block)
{
    if (MG_UNLIKELY(mg_heap_profile_may_list(block)))
        mg_serve_free(block);
    else
        atomic_load_explicit(&mg_guard.free_unlisted, memory_order_relaxed)(block);
}

MG_EXPORT MG_HOT void *calloc(size_t items, size_t item_bytes)
{
    size_t bytes;
    if (__builtin_mul_overflow(items, item_bytes, &bytes) || !spend_credit(bytes))
        return ASIDE_OR(
            calloc(items, item_bytes),
            mg_serve_allocation(MG_ALLOCATOR_CALLOC, items, item_bytes, 0, NULL, CALLER));
    void *block = mg_next_allocator.calloc(items, item_bytes);
    return MG_LIKELY(block) ? block : failed(MG_ALLOCATOR_CALLOC, 1, bytes, CALLER);
}

MG_EXPORT MG_HOT void *realloc(void *old_block, size_t bytes)
{
    if (!mg_guard.has_fast_path || mg_heap_profile_may_list(old_block) || !spend_credit(bytes)) {
        if (mg_guard.steps_aside && !mg_next_is_early(old_block))
            return mg_next_allocator.realloc(old_block, bytes);
        return mg_serve_allocation(MG_ALLOCATOR_REALLOC, 1, bytes, 0, old_block, CALLER);
    }
    void *block = mg_next_allocator.realloc(old_block, bytes);
    return MG_LIKELY(block) ? block : failed(MG_ALLOCATOR_REALLOC, 1, bytes, CALLER);
}

/* As in glibc, this goes to the program's realloc: the block may be from an allocator that is
   linked into the program and lacks reallocarray. */
MG_EXPORT void *reallocarray(void *old_block, size_t items, size_t item_bytes)
{
    size_t bytes;
    if (!__builtin_mul_overflow(items, item_bytes, &bytes) && mg_next_resolve())
        return mg_next_allocator.first_realloc(old_block, bytes);
    errno = ENOMEM;
    return failed(MG_ALLOCATOR_REALLOCARRAY, items, item_bytes, CALLER);
}

MG_EXPORT MG_HOT int posix_memalign(void **result, size_t alignment, size_t bytes)
{
    if (!spend_credit(bytes))
        return ASIDE_OR(posix_memalign(result, alignment, bytes),
                        mg_serve_posix_memalign(result, alignment, bytes, CALLER));
    int error = mg_next_allocator.posix_memalign(result, alignment, bytes);
    if (MG_UNLIKELY(error == ENOMEM))
        failed(MG_ALLOCATOR_POSIX_MEMALIGN, 1, bytes, CALLER);
    return error;
}

MG_EXPORT void *aligned_alloc(size_t alignment, size_t bytes)
{
    if (!spend_credit(bytes))
        return ASIDE_OR(
            aligned_alloc(alignment, bytes),
            mg_serve_allocation(MG_ALLOCATOR_ALIGNED_ALLOC, 1, bytes, alignment, NULL, CALLER));
    void *block = mg_next_allocator.aligned_alloc(alignment, bytes);
    return block || errno == EINVAL ? block : failed(MG_ALLOCATOR_ALIGNED_ALLOC, 1, bytes, CALLER);
}

MG_EXPORT MG_HOT void *memalign(size_t alignment, size_t bytes)
{
    if (!spend_credit(bytes))
        return ASIDE_OR(
            memalign(alignment, bytes),
            mg_serve_allocation(MG_ALLOCATOR_MEMALIGN, 1, bytes, alignment, NULL, CALLER));
    void *block = mg_next_allocator.memalign(alignment, bytes);
    return block || errno == EINVAL ? block : failed(MG_ALLOCATOR_MEMALIGN, 1, bytes, CALLER);
}

MG_EXPORT void *valloc(size_t bytes)
{
    return ASIDE_OR(valloc(bytes),
                    mg_serve_allocation(MG_ALLOCATOR_VALLOC, 1, bytes, 0, NULL, CALLER));
}

MG_EXPORT void *pvalloc(size_t bytes)
{
    return ASIDE_OR(pvalloc(bytes),
                    mg_serve_allocation(MG_ALLOCATOR_PVALLOC, 1, bytes, 0, NULL, CALLER));
}
