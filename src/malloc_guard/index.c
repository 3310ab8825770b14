/* Finds the live block that holds an address. Application thread, in strict mode only.

   Most blocks are small and short-lived, so they are hashed by their start, and a search looks
   back only as far as a small block can reach. The others form a treap ordered by address, whose
   priorities are hashes of the addresses. The index lies outside the heap, where the overruns
   that it helps to find cannot damage it.

   A block that was freed without passing through the guard stays listed. Where two overlap, the
   later one counts. */
#include "malloc_guard/index.h"

#include "base/hash.h"
#include "malloc_guard/heap_blocks.h"
#include "malloc_guard/state.h"
#include "rank/context.h"
#include "rank/unwind/unwind.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SLAB_BYTES = 256 << 10, FIRST_BUCKETS = 1 << 10 };
enum { PAGE_BYTES = 4096, SMALLEST_CHUNK_BYTES = 32, RECENT_FREES = 16 };

/* Blocks that start in one granule of addresses share a bucket. Adjacent granules form a
   district and have adjacent buckets, so the table has the same locality as the program's use of
   the heap. */
enum { SMALL_BYTES = 1024, GRANULE_BITS = 7, DISTRICT_BITS = 14 };

struct node {
    union {
        struct node *next; /* in a bucket, or among the spare ones */
        struct node *lower;
    };
    struct node *higher;
    struct mg_heap_block block;
    bool is_watched;
};

static struct node *first_buckets[FIRST_BUCKETS], **buckets = first_buckets;
static size_t bucket_count = FIRST_BUCKETS, small_blocks;
static struct node *root, *spare_nodes;
static uint64_t serials;

static struct {
    uint64_t serial, site;
} watched_frees[16];
static size_t watched_free_count;

/* Every malloc and free takes this lock, so it costs one atomic operation where a mutex has two. */
static bool is_locked;

static MG_COLD void wait_for_lock(void)
{
    while (__atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE))
        sched_yield();
}

MG_INLINE void lock(void)
{
    if (MG_UNLIKELY(__atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE)))
        wait_for_lock();
}

MG_INLINE void unlock(void)
{
    __atomic_clear(&is_locked, __ATOMIC_RELEASE);
}

static void give_up_if_locked(void)
{
    if (is_locked)
        mg_guard.indexes_blocks = false;
}

/* A fork may catch another thread in the middle of an update. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, give_up_if_locked);
}

/* Not through mmap, which the guard wraps and MPI libraries patch. */
static void *map(size_t bytes)
{
    int saved_errno = errno;
    long memory =
        syscall(SYS_mmap, NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);

    errno = saved_errno;
    return memory == -1 ? NULL : (void *)memory;
}

static void recycle(struct node *node)
{
    node->next = spare_nodes;
    spare_nodes = node;
}

static MG_COLD bool add_slab(void)
{
    struct node *slab = map(SLAB_BYTES);

    for (size_t i = 0; slab && i < SLAB_BYTES / sizeof *slab; i++)
        recycle(&slab[i]);
    return slab != NULL;
}

/* An empty block still has an address of its own, and any access to it is an overrun. */
static uintptr_t last_address(const struct mg_heap_block *block)
{
    return block->start + (block->bytes ? block->bytes - 1 : 0);
}

static struct node **bucket_of(uintptr_t address)
{
    uint64_t offset = (address >> DISTRICT_BITS) * MG_HASH_MULTIPLIER >> 32;

    return &buckets[(offset + (address >> GRANULE_BITS)) & (bucket_count - 1)];
}

static void put_in_bucket(struct node *node)
{
    struct node **bucket = bucket_of(node->block.start);

    node->next = *bucket;
    *bucket = node;
}

/* Without memory the chains get longer. */
static MG_COLD void add_buckets(void)
{
    struct node **old = buckets, **fresh = map(4 * bucket_count * sizeof(struct node *));
    size_t old_count = bucket_count;

    if (!fresh)
        return;
    buckets = fresh;
    bucket_count *= 4;
    for (size_t i = 0; i < old_count; i++) {
        for (struct node *node; (node = old[i]);) {
            old[i] = node->next;
            put_in_bucket(node);
        }
    }
    if (old != first_buckets)
        syscall(SYS_munmap, old, old_count * sizeof(struct node *));
}

/* Returns the node, which stays readable until the next is added; or null. */
MG_INLINE const struct node *remove_small(uintptr_t start)
{
    for (struct node **link = bucket_of(start), *node; (node = *link); link = &node->next) {
        if (node->block.start == start) {
            *link = node->next;
            small_blocks--;
            recycle(node);
            return node;
        }
    }
    return NULL;
}

static uint64_t priority(const struct node *node)
{
    return mg_hash_word(node->block.start);
}

static struct node **branch_towards(struct node *node, uintptr_t address)
{
    return address < node->block.start ? &node->lower : &node->higher;
}

/* The link to the last block that starts at or before the address, or null. */
static struct node **link_at_or_before(uintptr_t address)
{
    struct node **found = NULL;
    for (struct node **link = &root; *link; link = branch_towards(*link, address))
        if ((*link)->block.start <= address)
            found = link;
    return found;
}

static void cut_out(struct node **link)
{
    struct node *lower = (*link)->lower, *higher = (*link)->higher;

    recycle(*link);
    while (lower && higher) {
        if (priority(lower) > priority(higher)) {
            *link = lower;
            link = &lower->higher;
            lower = *link;
        } else {
            *link = higher;
            link = &higher->lower;
            higher = *link;
        }
    }
    *link = lower ? lower : higher;
}

static void insert(struct node *node)
{
    uintptr_t start = node->block.start;
    struct node **link = &root;
    while (*link && priority(*link) > priority(node))
        link = branch_towards(*link, start);

    struct node *rest = *link, **lower = &node->lower, **higher = &node->higher;
    *link = node;
    while (rest) {
        struct node **onward = branch_towards(rest, start);
        if (onward == &rest->higher) {
            *lower = rest;
            lower = onward;
        } else {
            *higher = rest;
            higher = onward;
        }
        rest = *onward;
    }
    *lower = *higher = NULL;
}

static void add_large(struct node *node)
{
    struct node **link;

    while ((link = link_at_or_before(last_address(&node->block))) &&
           last_address(&(*link)->block) >= node->block.start)
        cut_out(link);
    insert(node);
}

/* Like remove_small. */
static const struct node *remove_large(uintptr_t start)
{
    struct node **link = link_at_or_before(start), *node = link ? *link : NULL;

    if (!node || node->block.start != start)
        return NULL;
    cut_out(link);
    return node;
}

void mg_index_add(const void *start, size_t bytes, uint64_t site)
{
    lock();
    remove_small((uintptr_t)start);
    if (spare_nodes || add_slab()) {
        struct node *node = spare_nodes;

        spare_nodes = node->next;
        node->block = (struct mg_heap_block){ (uintptr_t)start, bytes, site, ++serials };
        node->is_watched = false;
        if (bytes > SMALL_BYTES) {
            add_large(node);
        } else {
            put_in_bucket(node);
            if (++small_blocks == bucket_count)
                add_buckets();
        }
    }
    unlock();
}

/* The first return address outside this library. Within MPI_Free_mem it is that of the call. */
static MG_COLD void note_watched_free(uint64_t serial)
{
    extern const char __ehdr_start[] __attribute__((visibility("hidden"))); // NOLINT: the linker's
    extern const char _etext[] __attribute__((visibility("hidden")));       // NOLINT: likewise
    uint64_t frames[12], site = mg_context.frame ? mg_context.frame->site : 0;
    size_t count = mg_unwind_here(frames, MG_LENGTH(frames));
    size_t index = watched_free_count++ % MG_LENGTH(watched_frees);

    for (size_t i = 0; i < count && !site; i++)
        if (frames[i] < (uintptr_t)__ehdr_start || frames[i] > (uintptr_t)_etext)
            site = frames[i];
    watched_frees[index].serial = serial;
    watched_frees[index].site = site;
}

void mg_index_take(const void *start, struct mg_heap_block *known)
{
    lock();
    const struct node *node = remove_small((uintptr_t)start);

    if (!node)
        node = remove_large((uintptr_t)start);
    if (node && known)
        *known = node->block;
    if (node && MG_UNLIKELY(node->is_watched))
        note_watched_free(node->block.serial);
    unlock();
}

static bool holds(const struct node *node, uintptr_t address)
{
    return node->block.start <= address && address <= last_address(&node->block);
}

static struct node *find(uintptr_t address)
{
    struct node **link = link_at_or_before(address);
    struct node *latest = link && holds(*link, address) ? *link : NULL;

    for (uintptr_t back = 0; back <= SMALL_BYTES; back += 1 << GRANULE_BITS)
        for (struct node *node = *bucket_of(address - back); node; node = node->next)
            if (holds(node, address) && (!latest || node->block.serial > latest->block.serial))
                latest = node;
    return latest;
}

static bool enter(void)
{
    if (!mg_guard.indexes_blocks || !mg_guard_enter())
        return false;
    lock();
    return true;
}

/* Copies the node's block, if there is one, and returns whether there is. */
static bool leave_with(const struct node *node, struct mg_heap_block *block)
{
    if (node)
        *block = node->block;
    unlock();
    mg_guard_leave();
    return node != NULL;
}

bool mg_malloc_find_block(const void *address, struct mg_heap_block *block)
{
    return enter() && leave_with(find((uintptr_t)address), block);
}

/* glibc rounds a block up, and has the next one's size after it. A block that is a mapping may end
   a word sooner. Other allocators put blocks side by side, and the index may lack the next. */
static bool is_in_padding(const struct mg_heap_block *block, uintptr_t address)
{
    extern void *__libc_malloc(size_t bytes); // NOLINT: glibc's name
    size_t chunk_bytes = (block->bytes + sizeof(size_t) + 15) & ~(size_t)15;

    return mg_next_allocator.malloc == __libc_malloc && address % PAGE_BYTES >= sizeof(size_t) &&
           address - block->start <
               (chunk_bytes > SMALLEST_CHUNK_BYTES ? chunk_bytes : SMALLEST_CHUNK_BYTES);
}

bool mg_malloc_find_neighbour(uintptr_t start, uintptr_t end, struct mg_heap_block *block)
{
    if (!enter())
        return false;
    const struct node *node = NULL;

    for (uintptr_t back = 1; back <= SMALLEST_CHUNK_BYTES && !node; back += sizeof(size_t))
        node = find(start - back);
    if (node && !is_in_padding(&node->block, start))
        node = NULL;

    /* A word before a block is also the padding of the one before it, which is the less likely. */
    const struct node *next = find(end - 1);

    for (uintptr_t at = (start | 15) + 1; at < end && at - start <= SMALLEST_CHUNK_BYTES && !next;
         at += 16)
        next = find(at);
    return leave_with(
        next && !(node && node->block.start + node->block.bytes == start) ? next : node, block);
}

/* A mapping may have taken the place of a block that starts a page. */
bool mg_malloc_was_just_freed(uintptr_t start, size_t bytes)
{
    if (start % PAGE_BYTES == 0 || !enter())
        return false;
    const struct node *node = find(start) ? NULL : spare_nodes;

    for (int i = 1; node && (node->block.start != start || node->block.bytes != bytes); i++)
        node = i < RECENT_FREES ? node->next : NULL;
    return leave_with(node, &(struct mg_heap_block){ 0 });
}

void mg_malloc_watch_block(uintptr_t address)
{
    if (!enter())
        return;
    struct node *node = find(address);

    if (node)
        node->is_watched = true;
    leave_with(NULL, NULL);
}

uint64_t mg_malloc_find_free(uint64_t serial)
{
    uint64_t site = 0;

    if (!enter())
        return 0;
    for (size_t i = 0; i < MG_LENGTH(watched_frees); i++)
        site = watched_frees[i].serial == serial ? watched_frees[i].site : site;
    leave_with(NULL, NULL);
    return site;
}
