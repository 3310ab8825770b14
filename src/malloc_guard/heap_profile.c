/* The list of live blocks, their totals by stack, and the choice of the totals that the record
   shows. Application thread, inside the allocator. Its tables are fixed: what does not fit is
   counted as missed. */
#include "malloc_guard/heap_profile.h"

#include "base/clock.h"
#include "base/hash.h"
#include "malloc_guard/state.h"
#include "rank/context.h"
#include "rank/python/python.h"
#include "rank/unwind/unwind.h"
#include "record/paths.h"

enum {
    BUCKET_KEYS = 8,
    HOLDERS = 512,
    HOLDER_PROBES = 32,
    MOST_OWN_FRAMES = 8,

    /* An unwind takes some 20 us when the caches are cold. So while the heap is not growing, a
       caller's blocks get a stack only once it holds UNWIND_BYTES, and unwinds are limited to a
       fixed rate. */
    UNWIND_BYTES = 4 << 20,
    UNWIND_INTERVAL_MS = 40,
    UNWIND_BURST = 100,
};

struct bucket {
    _Alignas(128) _Atomic uintptr_t keys[BUCKET_KEYS];
    struct mg_heap_profile_entry entries[BUCKET_KEYS];
};

struct holder {
    uint64_t stack_hash;
    uint32_t place; /* 1 + its index in `shown`, or 0 */
    struct mg_holder totals;
};

MG_HOT_DATA _Alignas(64) _Atomic uint8_t mg_heap_profile_marks[1 << MG_HEAP_PROFILE_BUCKET_BITS];

static struct bucket buckets[MG_LENGTH(mg_heap_profile_marks)];
static struct holder holders[HOLDERS];
static struct holder *shown[MG_MEMORY_HOLDERS];
static MG_HOT_DATA uint64_t shown_bytes[MG_MEMORY_HOLDERS];
static MG_HOT_DATA _Atomic uint64_t heap_bytes, peak_heap_bytes, large_bytes;
static uint64_t peak_large_bytes, missed_blocks;

uint64_t mg_heap_profile_heap_bytes(void)
{
    return heap_bytes;
}

uint64_t mg_heap_profile_large_bytes(void)
{
    return large_bytes;
}

/* A holder that is not in the record takes the place of the smallest there, once it is larger. */
static void claim_place(struct holder *holder)
{
    size_t least = 0;
    for (size_t i = 1; i < MG_MEMORY_HOLDERS && shown_bytes[least]; i++)
        if (shown_bytes[i] < shown_bytes[least])
            least = i;
    if (mg_memory_held_bytes(&holder->totals) <= shown_bytes[least])
        return;
    if (shown[least])
        shown[least]->place = 0;
    shown[least] = holder;
    holder->place = (uint32_t)least + 1;
}

static void show(struct holder *holder)
{
    if (!holder->place)
        claim_place(holder);
    if (!holder->place)
        return;
    shown_bytes[holder->place - 1] = mg_memory_held_bytes(&holder->totals);
    mg_guard.figures->holders[holder->place - 1] = holder->totals;
}

/* For a figure that is written only under the lock, and so needs no atomic addition. */
static void raise_by(_Atomic uint64_t *figure, uint64_t bytes)
{
    atomic_store_explicit(figure, *figure + bytes, memory_order_relaxed);
}

/* `sign` is 1 or -1. */
static void count(struct mg_heap_profile_entry entry, int64_t sign)
{
    struct holder *holder = &holders[entry.holder];
    uint64_t change_bytes = (uint64_t)(sign * (int64_t)entry.bytes);

    if (entry.kind == MG_HEAP_PROFILE_SAMPLE) {
        holder->totals.small_bytes += change_bytes;
    } else {
        holder->totals.large_bytes += change_bytes;
        holder->totals.large_blocks += (uint64_t)sign;
    }
    if (entry.kind == MG_HEAP_PROFILE_LARGE)
        raise_by(&large_bytes, change_bytes);
    raise_by(&heap_bytes, change_bytes);
    mg_guard.figures->heap_bytes = heap_bytes;
    if (heap_bytes > peak_heap_bytes)
        peak_heap_bytes = heap_bytes;
    if (large_bytes > peak_large_bytes)
        peak_large_bytes = large_bytes;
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
    for (size_t i = 0; i < MG_MEMORY_FRAMES && origin->frames[i]; i++)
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

/* Not the address itself, which would hide the block from a leak checker. 0 is no key. */
static uintptr_t key_of(const void *block)
{
    return ~(uintptr_t)block;
}

bool mg_heap_profile_lists(const void *block)
{
    struct bucket *bucket = &buckets[mg_heap_profile_bucket_index(block)];
    if (!mg_heap_profile_may_list(block))
        return false;
    for (size_t i = 0; i < BUCKET_KEYS; i++)
        if (atomic_load_explicit(&bucket->keys[i], memory_order_relaxed) == key_of(block))
            return true;
    return false;
}

static struct mg_heap_profile_entry unlist(const void *block)
{
    size_t index = mg_heap_profile_bucket_index(block);
    struct bucket *bucket = &buckets[index];
    struct mg_heap_profile_entry entry = { 0 };
    uint8_t marks = 0;

    /* Keys never move, since a free on another thread may be looking for one. */
    for (size_t i = 0; i < BUCKET_KEYS; i++) {
        if (bucket->keys[i] == key_of(block)) {
            entry = bucket->entries[i];
            atomic_store_explicit(&bucket->keys[i], 0, memory_order_relaxed);
        } else if (bucket->keys[i]) {
            marks |= 1 << mg_heap_profile_mark((const void *)~bucket->keys[i]);
        }
    }
    atomic_store_explicit(&mg_heap_profile_marks[index], marks, memory_order_relaxed);
    return entry;
}

static bool list(const void *block, struct mg_heap_profile_entry entry)
{
    size_t index = mg_heap_profile_bucket_index(block), slot = 0;
    struct bucket *bucket = &buckets[index];
    uint8_t marks = mg_heap_profile_marks[index];

    /* A bucket without marks is empty, and need not be fetched to show it. */
    while (marks && bucket->keys[slot])
        if (++slot == BUCKET_KEYS)
            return false;
    bucket->entries[slot] = entry;
    atomic_store_explicit(&bucket->keys[slot], key_of(block), memory_order_relaxed);
    atomic_store_explicit(&mg_heap_profile_marks[index], marks | 1 << mg_heap_profile_mark(block),
                          memory_order_relaxed);
    return true;
}

void mg_heap_profile_unwind(uint64_t frames[MG_MEMORY_FRAMES], const void *caller)
{
    uint64_t all[MOST_OWN_FRAMES + MG_MEMORY_FRAMES];
    size_t count = mg_unwind_here(all, MG_LENGTH(all));

    size_t first = 0;
    while (first < count && all[first] != (uintptr_t)caller)
        first++;
    frames[0] = (uintptr_t)caller;
    size_t kept = 1;
    for (; kept < MG_MEMORY_FRAMES && first + kept < count; kept++)
        frames[kept] = all[first + kept];
    for (size_t i = mg_python_splice(frames, kept, MG_MEMORY_FRAMES); i < kept; i++)
        frames[i] = 0;
}

/* Samples come and go by chance, so they must not hide that the large blocks are growing. */
static bool grows_heap(struct mg_heap_profile_entry entry)
{
    return heap_bytes + entry.bytes > peak_heap_bytes ||
           (entry.kind == MG_HEAP_PROFILE_LARGE && large_bytes + entry.bytes > peak_large_bytes);
}

/* When the heap grows an unwind is always made, since it costs far less than faulting the new
   pages in. `unexplained` holds the caller's blocks that have no stack. */
static bool may_unwind(const struct holder *unexplained, struct mg_heap_profile_entry entry)
{
    static uint64_t spent_until_ms;

    if (!mg_guard.uses_mpi)
        return false;
    if (grows_heap(entry))
        return true;
    if (unexplained && mg_memory_held_bytes(&unexplained->totals) + entry.bytes < UNWIND_BYTES)
        return false;

    uint64_t now_ms = mg_clock_ms();
    if (spent_until_ms > now_ms + (uint64_t)UNWIND_BURST * UNWIND_INTERVAL_MS)
        return false;
    spent_until_ms = (spent_until_ms > now_ms ? spent_until_ms : now_ms) + UNWIND_INTERVAL_MS;
    return true;
}

/* Lets go of the lock while it unwinds. */
static struct holder *choose_holder(const void *caller, struct mg_heap_profile_entry entry)
{
    const struct mg_frame *frame = mg_context.frame;
    struct mg_holder origin = { .frames = { frame ? frame->path : (uintptr_t)caller },
                                .call = frame ? frame->call : 0 };
    struct holder *holder = find_holder(&origin);

    if ((frame && mg_site_is_path(frame->path)) || !may_unwind(holder, entry))
        return holder;
    pthread_mutex_unlock(&mg_guard_lock);
    if (frame) /* a local call, such as MPI_Alloc_mem, has no path */
        mg_python_splice(origin.frames, 1, MG_MEMORY_FRAMES);
    else
        mg_heap_profile_unwind(origin.frames, caller);
    pthread_mutex_lock(&mg_guard_lock);
    return find_holder(&origin);
}

void mg_heap_profile_add(const void *block, size_t bytes, enum mg_heap_profile_kind kind,
                         const void *caller)
{
    struct mg_heap_profile_entry entry = { .kind = kind };
    entry.bytes = kind == MG_HEAP_PROFILE_SAMPLE ? MG_HEAP_PROFILE_SAMPLE_BYTES : bytes;

    /* The address may have been freed without passing through the guard. */
    mg_heap_profile_drop(mg_heap_profile_take(block));
    pthread_mutex_lock(&mg_guard_lock);
    struct holder *holder = choose_holder(caller, entry);
    entry.holder = holder ? (uint64_t)(holder - holders) : 0;
    if (holder && list(block, entry))
        count(entry, 1);
    else
        miss();
    pthread_mutex_unlock(&mg_guard_lock);
}

bool mg_heap_profile_divert(const void *block)
{
    pthread_mutex_lock(&mg_guard_lock);
    bool listed = list(block, (struct mg_heap_profile_entry){ .kind = MG_HEAP_PROFILE_NONE });
    pthread_mutex_unlock(&mg_guard_lock);
    return listed;
}

struct mg_heap_profile_entry mg_heap_profile_take(const void *block)
{
    if (!mg_heap_profile_lists(block))
        return (struct mg_heap_profile_entry){ .kind = MG_HEAP_PROFILE_NONE };
    pthread_mutex_lock(&mg_guard_lock);
    struct mg_heap_profile_entry entry = unlist(block);
    pthread_mutex_unlock(&mg_guard_lock);
    return entry;
}

void mg_heap_profile_drop(struct mg_heap_profile_entry entry)
{
    if (entry.kind == MG_HEAP_PROFILE_NONE)
        return;
    pthread_mutex_lock(&mg_guard_lock);
    count(entry, -1);
    pthread_mutex_unlock(&mg_guard_lock);
}

void mg_heap_profile_put_back(const void *block, struct mg_heap_profile_entry entry)
{
    if (entry.kind == MG_HEAP_PROFILE_NONE)
        return;
    pthread_mutex_lock(&mg_guard_lock);
    if (!list(block, entry)) {
        count(entry, -1);
        miss();
    }
    pthread_mutex_unlock(&mg_guard_lock);
}
