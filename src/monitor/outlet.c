/* A way to the user for when Open MPI's launcher no longer passes on output. Monitor only. */
#include "monitor/outlet.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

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

int mg_outlet_open(const struct mg_launcher *launcher)
{
    return launcher->is_open_mpi_head ? share_standard_error(launcher->pid) : -1;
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
