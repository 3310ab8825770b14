/* A dlsym that allocates, as glibc's did before 2.34. Its first blocks are freed only at exit. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static char *first, *second;

void *dlsym(void *handle, const char *name)
{
    static void *(*real)(void *, const char *);

    if (!first && strcmp(name, "free") == 0) {
        first = strcpy(calloc(1, 32), "kept");
        second = malloc(100);
    }
    if (!real)
        real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    return real(handle, name);
}

__attribute__((destructor)) static void release(void)
{
    if (!(first = realloc(first, 1000)) || strcmp(first, "kept") != 0)
        abort();
    free(first);
    free(second);
}
