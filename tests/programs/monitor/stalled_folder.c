/* Stands in for a file server that has stopped answering: open and access never return for a path
   that starts with MPIGUARD_DIR. Preload it in the command. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void stall_at(const char *path)
{
    const char *folder = getenv("MPIGUARD_DIR");
    while (folder && !strncmp(path, folder, strlen(folder)))
        pause();
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    stall_at(path);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int access(const char *path, int mode)
{
    stall_at(path);
    return faccessat(AT_FDCWD, path, mode, 0);
}
