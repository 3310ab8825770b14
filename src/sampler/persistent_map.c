/* Memory that outlasts the monitor: a file mapped from /dev/shm. Monitor or offline. */
#include "sampler/persistent_map.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *map(int fd, size_t bytes)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void *mg_persistent_map_create(int folder_fd, const char *name, size_t bytes)
{
    unlinkat(folder_fd, name, 0);
    int fd = openat(folder_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return map(-1, bytes);
    void *memory = map(posix_fallocate(fd, 0, (off_t)bytes) == 0 ? fd : -1, bytes);
    close(fd);
    return memory;
}

void *mg_persistent_map_copy(int folder_fd, const char *name, size_t bytes)
{
    void *memory = map(-1, bytes);
    int fd = openat(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return memory;
    if (memory &&
        (lseek(fd, 0, SEEK_END) != (off_t)bytes || pread(fd, memory, bytes, 0) != (ssize_t)bytes))
        memset(memory, 0, bytes);
    close(fd);
    return memory;
}

void mg_persistent_map_release(void *memory, size_t bytes)
{
    if (memory)
        munmap(memory, bytes);
}
