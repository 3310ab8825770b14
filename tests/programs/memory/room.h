/* What the memory programs share. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            printf("WRONG at line %d: %s\n", __LINE__, #condition);                                \
            fflush(stdout);                                                                        \
            _exit(9);                                                                              \
        }                                                                                          \
    } while (0)

static inline void set_limit(int resource, rlim_t bytes)
{
    struct rlimit limit;
    REQUIRE(getrlimit(resource, &limit) == 0);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    REQUIRE(setrlimit(resource, &limit) == 0);
}

/* Sets RLIMIT_AS or RLIMIT_DATA to what is in use, plus `bytes`. */
static inline void leave_room(int resource, size_t bytes)
{
    size_t all_pages, data_pages;
    FILE *sizes = fopen("/proc/self/statm", "r");
    REQUIRE(sizes && fscanf(sizes, "%zu %*u %*u %*u %*u %zu", &all_pages, &data_pages) == 2);
    fclose(sizes);
    set_limit(resource, (resource == RLIMIT_AS ? all_pages : data_pages) * getpagesize() + bytes);
}
