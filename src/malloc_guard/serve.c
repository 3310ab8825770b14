/* The slow path, for large requests, sampled ones, failures, and all of them under a budget or
   strict checks. Application thread. */
#include "malloc_guard/serve.h"

#include "base/hash.h"
#include "malloc_guard/heap_profile.h"
#include "malloc_guard/index.h"
#include "malloc_guard/limits.h"
#include "malloc_guard/state.h"

#include <errno.h>

/* Below this size a request is not worth two system calls, and the allocator gets to try. */
enum { LIMIT_CHECK_BYTES = 1 << 20 };

/* What the guard knows of a block that is about to be freed or moved. */
struct old_block {
    struct mg_heap_profile_entry entry;
    struct mg_heap_block indexed;
    size_t charged_bytes;
};

/* SIZE_MAX if it overflows. */
static size_t size_of(const struct mg_allocation *allocation)
{
    size_t bytes;
    bool overflows = __builtin_mul_overflow(allocation->items, allocation->item_bytes, &bytes);
    return overflows ? SIZE_MAX : bytes;
}

static void *forward(const struct mg_allocation *allocation)
{
    size_t bytes = size_of(allocation);
    void *block = NULL;

    const uintptr_t *arguments = allocation->arguments;
    if (allocation->extra)
        return allocation->extra(arguments[0], arguments[1], arguments[2], 0);
    switch (allocation->allocator) {
    case MG_ALLOCATOR_CALLOC:
        return mg_next_allocator.calloc(allocation->items, allocation->item_bytes);
    case MG_ALLOCATOR_REALLOC:
        return mg_next_allocator.realloc(allocation->old_block, bytes);
    case MG_ALLOCATOR_POSIX_MEMALIGN:
        errno = mg_next_allocator.posix_memalign(&block, allocation->alignment, bytes);
        return block;
    case MG_ALLOCATOR_ALIGNED_ALLOC:
        return mg_next_allocator.aligned_alloc(allocation->alignment, bytes);
    case MG_ALLOCATOR_MEMALIGN:
        return mg_next_allocator.memalign(allocation->alignment, bytes);
    case MG_ALLOCATOR_VALLOC:
        return mg_next_allocator.valloc(bytes);
    case MG_ALLOCATOR_PVALLOC:
        return mg_next_allocator.pvalloc(bytes);
    default:
        return mg_next_allocator.malloc(bytes);
    }
}

/* A bad alignment is passed on, since each allocator answers it in its own way. */
static bool is_well_formed(const struct mg_allocation *allocation)
{
    size_t alignment = allocation->alignment;
    if (allocation->allocator == MG_ALLOCATOR_POSIX_MEMALIGN && alignment < sizeof(void *))
        return false;
    return (alignment & (alignment - 1)) == 0;
}

/* A request for 0 bytes may also return null. */
static bool null_is_refusal(const struct mg_allocation *allocation)
{
    return size_of(allocation) && is_well_formed(allocation);
}

/* Records a refusal and returns false if the request must not reach the allocator. */
static bool admit(const struct mg_allocation *allocation, const struct old_block *old)
{
    size_t bytes = size_of(allocation);
    if (!mg_guard.uses_mpi || !is_well_formed(allocation))
        return true;

    size_t old_large_bytes = old->entry.kind == MG_HEAP_PROFILE_LARGE ? old->entry.bytes : 0;
    size_t old_bytes = mg_guard.usable_size ? old->charged_bytes : old_large_bytes;
    enum mg_limit limit = MG_LIMIT_SYSTEM;
    if (bytes <= PTRDIFF_MAX && bytes > old_bytes && mg_limits_over_budget(bytes - old_bytes))
        limit = MG_LIMIT_BUDGET;
    else if (bytes < LIMIT_CHECK_BYTES || mg_guard.under_sanitizer)
        return true; /* a sanitizer has its own report for an impossible request */
    else if (bytes <= PTRDIFF_MAX &&
             !mg_limits_rule_out(bytes, mg_heap_profile_large_bytes() - old_large_bytes))
        return true;

    errno = ENOMEM;
    mg_refusals_add(allocation, limit);
    return false;
}

bool mg_serve_admits(const struct mg_allocation *allocation)
{
    return admit(allocation, &(struct old_block){ 0 });
}

/* The bytes until the next sample. The gap is random, so that no allocation of a regular loop is
   always missed. It is longer than any small block, so that each is sampled in proportion to its
   size. */
static int64_t draw_gap_bytes(struct mg_guard_thread *thread)
{
    uint64_t random = mg_hash_extend((uintptr_t)thread, ++thread->draws);
    return (int64_t)(MG_HEAP_PROFILE_SAMPLE_BYTES / 2 + random % MG_HEAP_PROFILE_SAMPLE_BYTES);
}

/* Counts `bytes` towards the next sample, and renews the thread's credit. Returns whether this
   block is sampled. */
static bool reaches_sample(size_t bytes)
{
    struct mg_guard_thread *thread = &mg_guard_thread;
    int64_t left_bytes = thread->draws ? thread->unsampled_bytes : draw_gap_bytes(thread);

    left_bytes += (int64_t)thread->credit_bytes - (int64_t)bytes;
    bool reached = left_bytes <= 0;
    if (reached)
        left_bytes += draw_gap_bytes(thread);

    bool gets_credit = mg_guard.has_fast_path && !thread->allocations_to_watch;
    thread->credit_bytes = gets_credit ? (size_t)left_bytes : 0;
    if (thread->credit_bytes > MG_MEMORY_LARGE_BYTES)
        thread->credit_bytes = MG_MEMORY_LARGE_BYTES;
    thread->unsampled_bytes = left_bytes - (int64_t)thread->credit_bytes;
    return reached;
}

void mg_serve_book(void *block, size_t bytes, const void *caller)
{
    if (mg_guard_thread.refusal_number)
        mg_refusals_note_success(bytes, caller);
    if (mg_guard.usable_size)
        mg_limits_charge((int64_t)mg_guard.usable_size(block));
    if (mg_guard.indexes_blocks)
        mg_index_add(block, bytes, (uintptr_t)caller);

    if (bytes >= MG_MEMORY_LARGE_BYTES) {
        mg_guard_thread.large_blocks++;
        mg_heap_profile_add(block, bytes, MG_HEAP_PROFILE_LARGE, caller);
    } else if (reaches_sample(bytes)) {
        mg_heap_profile_add(block, bytes, MG_HEAP_PROFILE_SAMPLE, caller);
    }
}

static struct old_block take_old(void *block)
{
    struct old_block old = { 0 };
    if (!block)
        return old;
    old.entry = mg_heap_profile_take(block);
    if (mg_guard.indexes_blocks)
        mg_index_take(block, &old.indexed);
    if (mg_guard.usable_size)
        old.charged_bytes = mg_guard.usable_size(block);
    return old;
}

static void drop_old(const struct old_block *old)
{
    mg_heap_profile_drop(old->entry);
    if (old->charged_bytes)
        mg_limits_charge(-(int64_t)old->charged_bytes);
}

static void put_back_old(const void *block, const struct old_block *old)
{
    mg_heap_profile_put_back(block, old->entry);
    if (old->indexed.start)
        mg_index_add(block, old->indexed.bytes, old->indexed.site);
}

static void *serve_guarded(const struct mg_allocation *allocation)
{
    size_t bytes = size_of(allocation);
    struct old_block old = take_old(allocation->old_block);
    bool admitted = admit(allocation, &old);
    void *block = admitted ? forward(allocation) : NULL;

    if (block || !bytes)
        drop_old(&old);
    else
        put_back_old(allocation->old_block, &old);

    if (block)
        mg_serve_book(block, bytes, allocation->caller);
    else if (admitted && null_is_refusal(allocation))
        mg_refusals_add(allocation, MG_LIMIT_SYSTEM);
    return block;
}

void *mg_serve_resolved(const struct mg_allocation *allocation)
{
    if (!mg_guard_enter()) {
        if (mg_guard.mode == MG_GUARD_OFF && mg_guard.has_fast_path && !mg_guard.steps_aside)
            mg_guard_thread.credit_bytes = SIZE_MAX;
        return forward(allocation);
    }
    void *block = serve_guarded(allocation);
    mg_guard_leave();
    return block;
}

/* The next allocator must never be given such a block to free. */
static void *serve_early(size_t bytes)
{
    void *block = mg_next_early_alloc(bytes);
    return block && mg_heap_profile_divert(block) ? block : NULL;
}

void *mg_serve_allocation(enum mg_allocator allocator, size_t items, size_t item_bytes,
                          size_t alignment, void *old_block, const void *caller)
{
    const struct mg_allocation *allocation =
        &(struct mg_allocation){ allocator, items,     item_bytes,
                                 alignment, old_block, .caller = caller };
    bool moves_early_block = mg_next_is_early(allocation->old_block);
    if (mg_next_resolve() && !moves_early_block)
        return mg_serve_resolved(allocation);

    size_t bytes = size_of(allocation);
    struct mg_allocation fresh = *allocation;
    fresh.old_block = NULL;
    void *block = mg_next_resolve() ? mg_serve_resolved(&fresh) : serve_early(bytes);
    if (block && moves_early_block)
        mg_next_early_copy(block, allocation->old_block, bytes);
    return block;
}

int mg_serve_posix_memalign(void **result, size_t alignment, size_t bytes, const void *caller)
{
    int saved_errno = errno;
    errno = ENOMEM;
    void *block =
        mg_serve_allocation(MG_ALLOCATOR_POSIX_MEMALIGN, 1, bytes, alignment, NULL, caller);
    if (!block && errno)
        return errno;
    errno = saved_errno;
    *result = block;
    return 0;
}

void mg_serve_failure(const struct mg_allocation *allocation)
{
    if (null_is_refusal(allocation) && mg_guard_enter()) {
        mg_refusals_add(allocation, MG_LIMIT_SYSTEM);
        mg_guard_leave();
    }
}

void mg_serve_release(void *block)
{
    struct old_block old = take_old(block);
    drop_old(&old);
    if (old.entry.kind == MG_HEAP_PROFILE_LARGE && mg_guard_thread.refusal_number)
        mg_refusals_note_release();
}

void mg_serve_free(void *block)
{
    if (!block || mg_next_is_early(block) || !mg_next_resolve())
        return;
    if (mg_guard_enter()) {
        mg_serve_release(block);
        mg_guard_leave();
    }
    mg_next_allocator.free(block);
}
