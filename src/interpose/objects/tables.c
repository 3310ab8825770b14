/* The tables' lock, and the pool. The pool has a free list for each power of two, and maps a large
   block by itself. Application thread. */
#include "interpose/objects/tables.h"

#include "interpose/objects/backend.h"
#include "rank/rank.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SMALLEST_BITS = 6, LARGEST_BITS = 17, CHUNK_BYTES = 1 << LARGEST_BITS };

struct block {
    _Alignas(16) unsigned bits; /* of its size, this header included */
    union {
        struct block *next;
        size_t mapped_bytes;
    };
};

pthread_mutex_t mg_tables_mutex = PTHREAD_MUTEX_INITIALIZER;
MG_HOT_DATA bool mg_tables_are_shared;
_Atomic bool mg_tables_are_incomplete;

static pthread_mutex_t pool_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct block *spare[LARGEST_BITS + 1];
static char *chunk;
static size_t chunk_left_bytes;

void mg_tables_share(void)
{
    if (!mg_tables_are_shared)
        __atomic_store_n(&mg_tables_are_shared, true, __ATOMIC_SEQ_CST);
}

static void *map(size_t bytes)
{
    int saved_errno = errno;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED) {
        memory = NULL;
        mg_tables_are_incomplete = true;
        mg_rank_warn_once("strict-memory", "strict mode is out of memory; some checks are off");
    }
    errno = saved_errno;
    return memory;
}

static unsigned bits_for(size_t bytes)
{
    return 64 - (unsigned)__builtin_clzll((bytes - 1) | ((1U << SMALLEST_BITS) - 1));
}

static MG_COLD struct block *carve(size_t bytes)
{
    if (chunk_left_bytes < bytes) {
        chunk = map(CHUNK_BYTES);
        chunk_left_bytes = chunk ? CHUNK_BYTES : 0;
    }
    if (!chunk)
        return NULL;
    chunk_left_bytes -= bytes;
    return (struct block *)(chunk + chunk_left_bytes);
}

MG_INLINE struct block *take_spare(unsigned bits)
{
    struct block *block = spare[bits];

    spare[bits] = block->next;
    return block;
}

MG_INLINE void put_spare(struct block *block)
{
    block->next = spare[block->bits];
    spare[block->bits] = block;
}

static MG_NOINLINE void *alloc_slowly(size_t bytes, unsigned bits)
{
    struct block *block;

    if (bits > LARGEST_BITS) {
        block = map(bytes);
    } else {
        pthread_mutex_lock(&pool_mutex);
        block = spare[bits] ? take_spare(bits) : carve((size_t)1 << bits);
        pthread_mutex_unlock(&pool_mutex);
    }
    if (!block)
        return NULL;
    *block = (struct block){ .bits = bits, .mapped_bytes = bytes };
    return block + 1;
}

void *mg_pool_alloc(size_t bytes)
{
    /* AddressSanitizer sees overruns and late uses only in blocks of its own. */
    if (MG_UNDER_ASAN)
        return malloc(bytes);
    unsigned bits = bits_for(bytes + sizeof(struct block));

    if (MG_LIKELY(!mg_tables_need_lock() && bits <= LARGEST_BITS && spare[bits]))
        return take_spare(bits) + 1;
    return alloc_slowly(bytes + sizeof(struct block), bits);
}

static MG_NOINLINE void free_slowly(struct block *block)
{
    if (block->bits > LARGEST_BITS) {
        munmap(block, block->mapped_bytes);
        return;
    }
    pthread_mutex_lock(&pool_mutex);
    put_spare(block);
    pthread_mutex_unlock(&pool_mutex);
}

void mg_pool_free(void *memory)
{
    if (MG_UNDER_ASAN)
        free(memory);
    if (MG_UNDER_ASAN || !memory)
        return;
    struct block *block = (struct block *)memory - 1;

    if (MG_LIKELY(!mg_tables_need_lock() && block->bits <= LARGEST_BITS))
        put_spare(block);
    else
        free_slowly(block);
}

void *mg_tables_alloc(size_t bytes)
{
    int saved_errno = errno;
    void *memory = mg_backend_is_strict ? mg_pool_alloc(bytes) : calloc(1, bytes);

    errno = saved_errno;
    return memory && mg_backend_is_strict ? memset(memory, 0, bytes) : memory;
}

void mg_tables_free(void *memory)
{
    if (mg_backend_is_strict)
        mg_pool_free(memory);
    else
        free(memory);
}
