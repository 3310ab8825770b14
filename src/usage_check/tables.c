/* Free lists by powers of two, and a mapping of its own for a large block. Application thread. */
#include "usage_check/tables.h"

#include "record/session.h"

#include <errno.h>
#include <sys/mman.h>

enum { SMALLEST_BITS = 6, LARGEST_BITS = 17, CHUNK_BYTES = 1 << LARGEST_BITS };

struct block {
    _Alignas(16) size_t bytes; /* with this header */
    struct block *next;
};

pthread_mutex_t mg_strict_mutex = PTHREAD_MUTEX_INITIALIZER;
bool mg_strict_is_shared = true;
bool mg_strict_is_incomplete;

static pthread_mutex_t pool_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct block *spare[LARGEST_BITS + 1];
static char *chunk;
static size_t chunk_left_bytes;

static void *map(size_t bytes)
{
    int saved_errno = errno;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED) {
        memory = NULL;
        mg_strict_is_incomplete = true;
        mg_session_warn_once("strict-memory", "strict mode is out of memory; some checks are off");
    }
    errno = saved_errno;
    return memory;
}

static unsigned bits_for(size_t bytes)
{
    return 64 - (unsigned)__builtin_clzll((bytes - 1) | ((1U << SMALLEST_BITS) - 1));
}

static struct block *take(unsigned bits)
{
    struct block *block = spare[bits];
    size_t bytes = (size_t)1 << bits;

    if (MG_LIKELY(block)) {
        spare[bits] = block->next;
        return block;
    }
    if (chunk_left_bytes < bytes) {
        chunk = map(CHUNK_BYTES);
        chunk_left_bytes = chunk ? CHUNK_BYTES : 0;
    }
    if (!chunk)
        return NULL;
    chunk_left_bytes -= bytes;
    return (struct block *)(chunk + chunk_left_bytes);
}

void *mg_strict_alloc(size_t bytes)
{
    bool shared = mg_strict_is_shared;
    struct block *block;

    bytes += sizeof *block;
    if (bytes > CHUNK_BYTES) {
        block = map(bytes);
    } else {
        if (shared)
            pthread_mutex_lock(&pool_mutex);
        block = take(bits_for(bytes));
        if (shared)
            pthread_mutex_unlock(&pool_mutex);
    }
    if (!block)
        return NULL;
    block->bytes = bytes;
    return block + 1;
}

void mg_strict_free(void *memory)
{
    if (!memory)
        return;
    struct block *block = (struct block *)memory - 1;
    bool shared = mg_strict_is_shared;

    if (block->bytes > CHUNK_BYTES) {
        munmap(block, block->bytes);
        return;
    }
    if (shared)
        pthread_mutex_lock(&pool_mutex);
    block->next = spare[bits_for(block->bytes)];
    spare[bits_for(block->bytes)] = block;
    if (shared)
        pthread_mutex_unlock(&pool_mutex);
}
