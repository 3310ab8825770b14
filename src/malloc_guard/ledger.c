/* The list of live blocks, their totals by stack, and the choice of the totals that the record
   shows. Application thread, inside the allocator. Its tables are fixed: what does not fit is
   counted as missed. */
#include "malloc_guard/ledger.h"

#include "malloc_guard/callers.h"
#include "malloc_guard/limits.h"
#include "malloc_guard/state.h"
#include "record/context.h"

enum {
    HOLDERS = 512,
    HOLDER_PROBES = 32,

    /* A program that churns through large temporaries gets only so many unwinds, and past them its
       blocks go under the allocator's direct caller. */
    UNWIND_INTERVAL_MS = 40,
    UNWIND_BURST = 100,
};

struct holder {
    uint64_t stack_hash;
    uint32_t place; /* 1 + its index in `shown`, or 0 */
    struct mg_holder totals;
};

struct mg_ledger_bucket mg_ledger_buckets[1 << MG_LEDGER_BUCKET_BITS];

static struct holder holders[HOLDERS];
static struct holder *shown[MG_MEMORY_HOLDERS];
static uint64_t missed_blocks;
static _Atomic uint64_t heap_bytes, peak_heap_bytes, large_bytes;

uint64_t mg_ledger_heap_bytes(void)
{
    return heap_bytes;
}

uint64_t mg_ledger_large_bytes(void)
{
    return large_bytes;
}

static uint64_t shown_bytes(size_t index)
{
    return shown[index] ? mg_memory_held_bytes(&shown[index]->totals) : 0;
}

/* A holder that is not in the record takes the place of the smallest there, once it is larger. */
static void show(struct holder *holder)
{
    if (!holder->place) {
        size_t least = 0;
        for (size_t i = 1; i < MG_MEMORY_HOLDERS; i++)
            if (shown_bytes(i) < shown_bytes(least))
                least = i;
        if (mg_memory_held_bytes(&holder->totals) <= shown_bytes(least))
            return;
        if (shown[least])
            shown[least]->place = 0;
        shown[least] = holder;
        holder->place = (uint32_t)least + 1;
    }
    mg_guard.figures->holders[holder->place - 1] = holder->totals;
}

/* `sign` is 1 or -1. */
static void count(struct mg_ledger_entry entry, int64_t sign)
{
    struct holder *holder = &holders[entry.holder];
    uint64_t change_bytes = (uint64_t)(sign * (int64_t)entry.bytes);

    if (entry.kind == MG_LEDGER_SAMPLE) {
        holder->totals.small_bytes += change_bytes;
    } else {
        holder->totals.large_bytes += change_bytes;
        holder->totals.large_blocks += (uint64_t)sign;
    }
    if (entry.kind == MG_LEDGER_LARGE)
        large_bytes += change_bytes;
    heap_bytes += change_bytes;
    mg_guard.figures->heap_bytes = heap_bytes;
    if (heap_bytes > peak_heap_bytes)
        peak_heap_bytes = heap_bytes;
    show(holder);
}

static void miss(void)
{
    mg_guard.figures->missed_blocks = ++missed_blocks;
}

/* Null if every slot that the stack may use holds live blocks of another. */
static struct holder *find_holder(const struct mg_holder *origin)
{
    uint64_t hash = origin->call;
    for (size_t i = 0; i < MG_MEMORY_FRAMES; i++)
        hash = mg_hash_extend(hash, origin->frames[i]);

    struct holder *vacant = NULL;
    for (size_t i = 0; i < HOLDER_PROBES; i++) {
        struct holder *holder = &holders[(hash + i) % HOLDERS];
        if (holder->stack_hash == hash)
            return holder;
        if (!vacant && !mg_memory_held_bytes(&holder->totals))
            vacant = holder;
        if (!holder->stack_hash)
            break;
    }
    if (vacant) {
        vacant->stack_hash = hash;
        vacant->totals = *origin;
    }
    return vacant;
}

static struct mg_ledger_entry unlist(const void *block)
{
    struct mg_ledger_bucket *bucket = mg_ledger_bucket(block);
    struct mg_ledger_entry entry = { 0 };
    uint64_t keys_used = 0;

    /* Keys never move, since a free on another thread may be looking for one. */
    for (uint64_t i = 0; i < bucket->keys_used; i++) {
        if (bucket->keys[i] == mg_ledger_key(block)) {
            entry = bucket->entries[i];
            atomic_store_explicit(&bucket->keys[i], 0, memory_order_relaxed);
        } else if (bucket->keys[i]) {
            keys_used = i + 1;
        }
    }
    atomic_store_explicit(&bucket->keys_used, keys_used, memory_order_relaxed);
    return entry;
}

static bool list(const void *block, struct mg_ledger_entry entry)
{
    struct mg_ledger_bucket *bucket = mg_ledger_bucket(block);
    for (uint64_t i = 0; i < MG_LEDGER_BUCKET_KEYS; i++) {
        if (bucket->keys[i])
            continue;
        bucket->entries[i] = entry;
        atomic_store_explicit(&bucket->keys[i], mg_ledger_key(block), memory_order_relaxed);
        if (i >= bucket->keys_used)
            atomic_store_explicit(&bucket->keys_used, i + 1, memory_order_relaxed);
        return true;
    }
    return false;
}

/* Growth is always worth an unwind, which costs far less than faulting the new pages in. */
static bool may_unwind(uint64_t bytes)
{
    static _Atomic uint64_t spent_until_ms;

    if (!mg_guard.uses_mpi)
        return false;
    if (heap_bytes + bytes > peak_heap_bytes)
        return true;

    uint64_t now_ms = mg_limits_now_ms(), until_ms = spent_until_ms;
    if (until_ms > now_ms + (uint64_t)UNWIND_BURST * UNWIND_INTERVAL_MS)
        return false;
    spent_until_ms = (until_ms > now_ms ? until_ms : now_ms) + UNWIND_INTERVAL_MS;
    return true;
}

void mg_ledger_add(const void *block, size_t bytes, enum mg_ledger_kind kind, const void *caller)
{
    struct mg_ledger_entry entry = { .kind = kind };
    entry.bytes = kind == MG_LEDGER_SAMPLE ? MG_LEDGER_SAMPLE_BYTES : bytes;

    struct mg_holder origin = { .frames = { (uintptr_t)caller } };
    if (mg_context.frame) {
        origin.call = mg_context.frame->call;
        origin.frames[0] = mg_context.frame->site;
    } else if (may_unwind(entry.bytes)) {
        mg_callers_unwind(origin.frames, caller);
    }

    pthread_mutex_lock(&mg_guard_lock);
    struct mg_ledger_entry stale = unlist(block); /* freed behind the guard's back */
    if (stale.kind != MG_LEDGER_NONE)
        count(stale, -1);
    struct holder *holder = find_holder(&origin);
    entry.holder = holder ? (uint64_t)(holder - holders) : 0;
    if (holder && list(block, entry))
        count(entry, 1);
    else
        miss();
    pthread_mutex_unlock(&mg_guard_lock);
}

bool mg_ledger_divert(const void *block)
{
    pthread_mutex_lock(&mg_guard_lock);
    bool listed = list(block, (struct mg_ledger_entry){ .kind = MG_LEDGER_NONE });
    pthread_mutex_unlock(&mg_guard_lock);
    return listed;
}

struct mg_ledger_entry mg_ledger_take(const void *block)
{
    if (!mg_ledger_lists(block))
        return (struct mg_ledger_entry){ .kind = MG_LEDGER_NONE };
    pthread_mutex_lock(&mg_guard_lock);
    struct mg_ledger_entry entry = unlist(block);
    pthread_mutex_unlock(&mg_guard_lock);
    return entry;
}

void mg_ledger_drop(struct mg_ledger_entry entry)
{
    if (entry.kind == MG_LEDGER_NONE)
        return;
    pthread_mutex_lock(&mg_guard_lock);
    count(entry, -1);
    pthread_mutex_unlock(&mg_guard_lock);
}

void mg_ledger_put_back(const void *block, struct mg_ledger_entry entry)
{
    if (entry.kind == MG_LEDGER_NONE)
        return;
    pthread_mutex_lock(&mg_guard_lock);
    if (!list(block, entry)) {
        count(entry, -1);
        miss();
    }
    pthread_mutex_unlock(&mg_guard_lock);
}
