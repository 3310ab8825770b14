/* An allocator and an MPI_Alloc_mem that crash on any request which they cannot meet. */
#include "replace.h"

#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), *__libc_pvalloc(size_t);

static void *or_crash(void *block, size_t bytes)
{
    if (!block && bytes)
        raise(SIGSEGV);
    return block;
}

void *malloc(size_t bytes)
{
    return or_crash(__libc_malloc(bytes), bytes);
}

void *calloc(size_t items, size_t item_bytes)
{
    return or_crash(__libc_calloc(items, item_bytes), items);
}

void *realloc(void *block, size_t bytes)
{
    return or_crash(__libc_realloc(block, bytes), bytes);
}

void *memalign(size_t alignment, size_t bytes)
{
    return or_crash(__libc_memalign(alignment, bytes), bytes);
}

void *aligned_alloc(size_t alignment, size_t bytes)
{
    return or_crash(__libc_memalign(alignment, bytes), bytes);
}

void *valloc(size_t bytes)
{
    return or_crash(__libc_memalign(4096, bytes), bytes);
}

void *pvalloc(size_t bytes)
{
    return or_crash(__libc_pvalloc(bytes), bytes);
}

int posix_memalign(void **block, size_t alignment, size_t bytes)
{
    enum { INVALID = 22 };
    if (alignment & (alignment - 1))
        return INVALID;
    *block = or_crash(__libc_memalign(alignment, bytes), bytes);
    return 0;
}

static int alloc_mem(size_t bytes, void *info, void **block)
{
    (void)info;
    size_t *header =
        mmap(NULL, bytes + 64, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *header = bytes + 64;
    *block = (char *)header + 64;
    return 0;
}

static int free_mem(void *block)
{
    size_t *header = (size_t *)((char *)block - 64);
    return munmap(header, *header);
}

__attribute__((constructor)) static void start(void)
{
    replace("PMPI_Alloc_mem", alloc_mem);
    replace("PMPI_Free_mem", free_mem);
}
