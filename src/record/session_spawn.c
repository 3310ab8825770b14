/* Starts the monitor without the program noticing. Runs in the rank; async-signal-safe.

   fork would run atfork handlers and copy the page tables of a huge process, and posix_spawn would
   leave a child for the program's wait() and SIGCHLD. So a go-between that shares the rank's memory
   and sends no signal at its end starts the monitor in the same way, and exits. Both make raw
   system calls only, since other preloaded tools wrap libc's and would act on the rank's state. */
#include "record/session_spawn.h"

#include "base/compiler.h"
#include "record/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_BYTES = 16 << 10, MOST_VARIABLES = 96, MOST_CLOSED_SINGLY = 1 << 16 };

struct launch {
    const char *const *argv;
    const char *environment[MOST_VARIABLES + 1];
    int bell_fd, pid_fd;
    volatile int error;
};

static _Alignas(16) char stacks[2][STACK_BYTES];

static void choose_environment(struct launch *launch)
{
    static const char *const kept[] = { "MPIGUARD_", "LD_LIBRARY_PATH=", "TMPDIR=" };
    size_t count = 0;
    for (char **entry = environ; entry && *entry && count < MOST_VARIABLES; entry++)
        for (size_t i = 0; i < MG_LENGTH(kept); i++)
            if (!strncmp(*entry, kept[i], strlen(kept[i])))
                launch->environment[count++] = *entry;
}

static void close_from(int first_fd)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first_fd, ~0U, 0) == 0)
        return;
#endif
    struct rlimit64 limit = { 0 };
    syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
    for (int fd = first_fd; (rlim64_t)fd < limit.rlim_cur && fd < MOST_CLOSED_SINGLY; fd++)
        syscall(SYS_close, fd);
}

static int become_monitor(void *argument)
{
    struct launch *launch = argument;
    int32_t pid = (int32_t)syscall(SYS_getpid);
    syscall(SYS_setsid);
    syscall(SYS_write, launch->pid_fd, &pid, sizeof pid);
    if (launch->bell_fd == MG_SEGMENT_BELL_FD)
        syscall(SYS_fcntl, MG_SEGMENT_BELL_FD, F_SETFD, 0);
    else
        syscall(SYS_dup3, launch->bell_fd, MG_SEGMENT_BELL_FD, 0);
    syscall(SYS_close, STDIN_FILENO);
    syscall(SYS_close, STDOUT_FILENO);
    close_from(MG_SEGMENT_BELL_FD + 1);
    syscall(SYS_execve, launch->argv[0], launch->argv, launch->environment);
    launch->error = errno;
    return 127;
}

static int go_between(void *argument)
{
    struct launch *launch = argument;
    int flags = CLONE_VM | CLONE_VFORK | SIGCHLD;
    if (clone(become_monitor, stacks[1] + STACK_BYTES, flags, launch) < 0)
        launch->error = errno;
    return 0;
}

int mg_session_spawn(const char *const *argv, int bell_fd, int pid_fd)
{
    struct launch launch = { .argv = argv, .bell_fd = bell_fd, .pid_fd = pid_fd };
    choose_environment(&launch);

    /* A handler of the program's must not run in either child. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = clone(go_between, stacks[0] + STACK_BYTES, CLONE_VM | CLONE_VFORK, &launch);
    if (child < 0)
        launch.error = errno;
    else
        syscall(SYS_wait4, child, NULL, __WALL, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return launch.error;
}
