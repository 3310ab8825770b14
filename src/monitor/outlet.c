/* A way to the user for when Open MPI's launcher no longer passes on output. Monitor only. */
#include "monitor/outlet.h"

#include "record/proc.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_ANCESTORS = 4 };

static bool is_launcher(int32_t pid)
{
    char link[32], program[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    const char *name =
        readlink(link, program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
    return name && (!strcmp(name, "/orterun") || !strcmp(name, "/prte"));
}

static int share_standard_error(int32_t pid)
{
#ifdef SYS_pidfd_getfd
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd >= 0) {
        int fd = (int)syscall(SYS_pidfd_getfd, pidfd, STDERR_FILENO, 0);
        close(pidfd);
        if (fd >= 0)
            return fd;
    }
#endif
    /* A file that is opened anew has a position of its own, and would be overwritten from the old.
     */
    char link[32];
    struct stat status;
    snprintf(link, sizeof link, "/proc/%d/fd/%d", pid, STDERR_FILENO);
    if (stat(link, &status) != 0 || !(S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode)))
        return -1;
    return open(link, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

int mg_outlet_open(int32_t rank_pid)
{
    struct mg_proc_stat process = { .parent_pid = rank_pid };
    for (int depth = 0; depth < MOST_ANCESTORS && mg_proc_stat(process.parent_pid, 0, &process);
         depth++)
        if (is_launcher(process.parent_pid))
            return share_standard_error(process.parent_pid);
    return -1;
}

void mg_outlet_swap(int outlet_fd)
{
    int own_fd = outlet_fd < 0 ? -1 : dup(STDERR_FILENO);
    if (own_fd < 0)
        return;
    dup2(outlet_fd, STDERR_FILENO);
    dup3(own_fd, outlet_fd, O_CLOEXEC);
    close(own_fd);
}
