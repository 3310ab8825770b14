/* Finds a standard error through which the monitor's messages reach the user. Monitor only. */
#include "monitor/output.h"

#include "base/folder.h"
#include "base/proc.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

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
    /* A regular file is not reopened: with two positions, the writers would overwrite each
       other. */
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

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_dev == b->st_dev;
}

/* Whether the launcher has the stream open too: as a pipe that it reads, or as its own stream. A
   wrapper script may have redirected the rank's. Returns `in_doubt` if it cannot be told. */
static bool is_the_launchers(const struct mg_launcher *launcher, const struct stat *stream,
                             bool in_doubt)
{
    char path[32];
    struct stat theirs;
    snprintf(path, sizeof path, "/proc/%d/fd", launcher->pid);
    MG_FOLDER descriptors = opendir(path);
    MG_EACH_ENTRY (entry, descriptors)
        if (fstatat(dirfd(descriptors), entry->d_name, &theirs, 0) == 0 &&
            is_same_file(&theirs, stream))
            return true;
    return !descriptors && in_doubt;
}

static bool reaches_launcher(const struct mg_launcher *launcher)
{
    struct stat ours;
    return leads_somewhere(STDERR_FILENO) && fstat(STDERR_FILENO, &ours) == 0 &&
           is_the_launchers(launcher, &ours, true);
}

bool mg_output_is_the_jobs(const struct mg_launcher *launcher, int32_t pid)
{
    char link[32];
    struct stat ours, theirs;
    snprintf(link, sizeof link, "/proc/%d/fd/%d", pid, STDERR_FILENO);
    return stat(link, &theirs) == 0 &&
           ((fstat(STDERR_FILENO, &ours) == 0 && is_same_file(&ours, &theirs)) ||
            is_the_launchers(launcher, &theirs, false));
}

/* Makes `fd` standard error, unless it leads nowhere. Returns whether it did. */
static bool adopt(int fd)
{
    bool adopted = leads_somewhere(fd) && dup2(fd, STDERR_FILENO) >= 0;
    if (fd > STDERR_FILENO)
        close(fd);
    return adopted;
}

void mg_output_choose(const struct mg_launcher *launcher, const struct mg_watched_process *rank)
{
    struct mg_proc_stat process = { 0 };
    if (rank)
        mg_proc_stat(rank->pid, 0, &process);

    /* A program that a rank has started keeps the standard error that the rank gave it. */
    bool launched =
        rank && launcher->pid && (rank->world_size > 1 || process.parent_pid == launcher->pid);
    int32_t script_pid = rank && !rank->lineage.under_mpi_program ? rank->lineage.elder_pid : 0;
    int32_t source_pid = 0;
    if (launched && !reaches_launcher(launcher))
        source_pid = launcher->pid;
    else if (!launched && script_pid) /* we wait for the script, so must not hold its pipe */
        source_pid = script_pid;
    else if (leads_somewhere(STDOUT_FILENO)) /* the rank had closed its standard error */
        source_pid = process.parent_pid;
    if (!source_pid || !adopt(share_standard_error(source_pid)))
        adopt(STDOUT_FILENO);
    dup2(STDIN_FILENO, STDOUT_FILENO);
}

int mg_output_of_launcher(const struct mg_launcher *launcher)
{
    return launcher->is_open_mpi_head ? share_standard_error(launcher->pid) : -1;
}

void mg_output_swap(int launcher_stderr_fd)
{
    int own_fd = launcher_stderr_fd < 0 ? -1 : dup(STDERR_FILENO);
    if (own_fd < 0)
        return;
    dup2(launcher_stderr_fd, STDERR_FILENO);
    dup3(own_fd, launcher_stderr_fd, O_CLOEXEC);
    close(own_fd);
}
