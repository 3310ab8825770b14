/* The ways by which the monitor's words reach the user. Monitor only. */
#include "monitor/outlet.h"

#include "base/proc.h"

#include <dirent.h>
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

static bool leads_somewhere(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (!S_ISCHR(status.st_mode) || isatty(fd));
}

/* Whether our standard error is the pipe that the launcher reads, or a stream that it has itself. A
   script between it and the rank may have put another there. In doubt it is. */
static bool is_the_launchers(const struct mg_launcher *launcher)
{
    char path[32];
    struct stat ours, theirs;
    snprintf(path, sizeof path, "/proc/%d/fd", launcher->pid);
    DIR *descriptors = fstat(STDERR_FILENO, &ours) == 0 ? opendir(path) : NULL;
    if (!descriptors)
        return true;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(descriptors));)
        found = fstatat(dirfd(descriptors), entry->d_name, &theirs, 0) == 0 &&
                theirs.st_ino == ours.st_ino && theirs.st_dev == ours.st_dev;
    closedir(descriptors);
    return found;
}

/* Returns whether it has taken the place of standard error. */
static bool adopt(int fd)
{
    bool adopted = leads_somewhere(fd) && dup2(fd, STDERR_FILENO) >= 0;
    if (fd > STDERR_FILENO)
        close(fd);
    return adopted;
}

void mg_outlet_choose(const struct mg_launcher *launcher, const struct mg_watched_process *rank)
{
    struct mg_proc_stat process = { 0 };
    if (rank)
        mg_proc_stat(rank->pid, 0, &process);

    /* A program that a rank has started speaks where that rank wants it to. */
    bool launched =
        rank && launcher->pid && (rank->world_size > 1 || process.parent_pid == launcher->pid);
    int32_t script_pid = rank && !rank->lineage.under_mpi_program ? rank->lineage.elder_pid : 0;
    int32_t lender_pid = 0;
    if (launched && !(leads_somewhere(STDERR_FILENO) && is_the_launchers(launcher)))
        lender_pid = launcher->pid;
    else if (!launched && script_pid) /* we wait for its end, so must hold no pipe that it reads */
        lender_pid = script_pid;
    else if (leads_somewhere(STDOUT_FILENO)) /* which stands in for a stream that was lost */
        lender_pid = process.parent_pid;
    if (!lender_pid || !adopt(share_standard_error(lender_pid)))
        adopt(STDOUT_FILENO);
    dup2(STDIN_FILENO, STDOUT_FILENO);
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
