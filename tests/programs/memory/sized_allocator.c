/* An allocator with the sized frees of C23, which go round free or through it. */
#include <stddef.h>

void *__libc_malloc(size_t bytes);
void __libc_free(void *block);

void *malloc(size_t bytes)
{
    return __libc_malloc(bytes);
}

void free(void *block)
{
    __libc_free(block);
}

size_t malloc_usable_size(void *block)
{
    return (((size_t *)block)[-1] & ~(size_t)7) - 2 * sizeof(size_t);
}

void free_sized(void *block, size_t bytes)
{
    __libc_free(block);
}

void free_aligned_sized(void *block, size_t alignment, size_t bytes)
{
    free(block);
}
