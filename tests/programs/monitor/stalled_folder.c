/* Stands in for a file server that has stopped answering: opening the directory named by
   MPIGUARD_DIR never returns. Preload it in the monitor. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    while (!strcmp(path, getenv("MPIGUARD_DIR")))
        pause();
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
