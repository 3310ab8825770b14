/* Starts the monitor without the program noticing. Runs in the rank; async-signal-safe.

   fork would run atfork handlers and copy the page tables of a huge process, and posix_spawn would
   leave a child for the program's wait() and SIGCHLD. So a go-between that shares the rank's memory
   and sends no signal at its end starts the monitor in the same way, and exits. Both make raw
   system calls only, since other preloaded tools wrap libc's and would act on the rank's state.

   The monitor is then an orphan, which the rank must not adopt. A subreaper stops being one for
   that moment. Pid 1 cannot, so there the go-between stays: wait() does not see such a child. It
   then has a copy of the rank's memory, since CRIU cannot save two processes that share theirs. */
#include "rank/spawn_monitor.h"

#include "base/compiler.h"
#include "base/proc.h"
#include "rank/maps.h"
#include "record/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <locale.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STACK_BYTES = 16 << 10,
    PID_WAIT_MS = 100,
    START_WAIT_S = 10,
    STARTING = -1,
    MOST_VARIABLES = 96,
    MOST_CLOSED_SINGLY = 1 << 16,
    MOST_SEARCHED = 1024
};

/* glibc's other name for clone. ThreadSanitizer wraps the usual one, and takes it for a fork. */
extern __typeof__(clone) __clone; // NOLINT: glibc chose the name

struct launch {
    const char *const *argv;
    const char *environment[MOST_VARIABLES + 1];
    struct sockaddr_un gates;
    bool has_gates;
    int bell_fd, pid_fd, error_fd, spare_fd;
    volatile int error;
    int *outcome; /* shared with a go-between that stays: STARTING, and then its `error` */
};

static _Alignas(16) char stacks[2][STACK_BYTES];

/* As the process started; st_ino is 0 for one that was closed. */
static struct stat first_output, first_error;

void mg_spawn_note_standard_error(void)
{
    fstat(STDERR_FILENO, &first_error);
}

/* Early, since other constructors may start the monitor or redirect a stream. */
__attribute__((constructor(101))) static void note_streams(void)
{
    int saved_errno = errno;
    fstat(STDOUT_FILENO, &first_output);
    mg_spawn_note_standard_error();
    errno = saved_errno;
}

/* A program that redirects a stream mostly keeps a copy, to put it back later. */
static int find_stream(const struct stat *stream, int first_fd)
{
    struct stat status;
    for (int fd = first_fd; stream->st_ino && fd < MOST_SEARCHED; fd++)
        if (fstat(fd, &status) == 0 && status.st_ino == stream->st_ino &&
            status.st_dev == stream->st_dev && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
            return fd;
    return -1;
}

/* Never a pipe or a socket of the program's own making, since it may wait for that to be closed. */
static void choose_streams(struct launch *launch)
{
    struct stat status;
    launch->error_fd = find_stream(&first_error, STDERR_FILENO);
    launch->spare_fd = -1;
    if (launch->error_fd >= 0 || !first_error.st_ino)
        return;
    launch->spare_fd = find_stream(&first_output, STDOUT_FILENO);
    if (launch->spare_fd < 0 && launch->pid_fd != STDERR_FILENO &&
        fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode))
        launch->spare_fd = STDERR_FILENO;
}

static void choose_environment(struct launch *launch)
{
    static const char *const kept[] = { "MPIGUARD_",
                                        "LD_LIBRARY_PATH=", "TMPDIR=", "PATH=", "HOME=" };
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

/* With -1 for `fd` the place is left closed. */
static void place(int fd, int place_fd)
{
    if (fd < 0)
        syscall(SYS_close, place_fd);
    else if (fd == place_fd)
        syscall(SYS_fcntl, fd, F_SETFD, 0);
    else
        syscall(SYS_dup3, fd, place_fd, 0);
}

/* The socket is made here, so that ranks need not wait for the monitor to load. */
static void place_gates(const struct sockaddr_un *address)
{
    int fd = (int)syscall(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    syscall(SYS_unlinkat, AT_FDCWD, address->sun_path, 0); /* of a monitor that was killed */
    if (fd >= 0 && syscall(SYS_fchmod, fd, 0600) == 0 &&
        syscall(SYS_bind, fd, address, sizeof *address) == 0 &&
        syscall(SYS_listen, fd, SOMAXCONN) == 0)
        place(fd, MG_SEGMENT_GATES_FD);
}

static int become_monitor(void *argument)
{
    struct launch *launch = argument;
    int32_t pid = (int32_t)syscall(SYS_getpid);
    syscall(SYS_setsid);
    syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGCONT, 0, 0, 0); /* see monitor/dump_plan.c */
    syscall(SYS_write, launch->pid_fd, &pid, sizeof pid);

    /* The bell may have any number, so it waits at 0 while the streams take theirs. */
    place(launch->bell_fd, STDIN_FILENO);
    place(launch->spare_fd, STDOUT_FILENO);
    place(launch->error_fd, STDERR_FILENO);
    place(STDIN_FILENO, MG_SEGMENT_BELL_FD);
    place(-1, STDIN_FILENO);
    close_from(MG_SEGMENT_BELL_FD + 1);
    if (launch->has_gates)
        place_gates(&launch->gates);
    syscall(SYS_execve, launch->argv[0], launch->argv, launch->environment);
    launch->error = errno;
    return 127;
}

/* Returns -1 if the monitor does not run. A child that fails wakes its parent before it closes the
   bell, and until then it passes for a monitor. So it is waited for. */
static pid_t clone_monitor(struct launch *launch)
{
    pid_t monitor =
        __clone(become_monitor, stacks[1] + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD, launch);
    if (monitor < 0)
        launch->error = errno;
    else if (launch->error)
        syscall(SYS_wait4, monitor, NULL, 0, NULL);
    return launch->error ? -1 : monitor;
}

static int go_between(void *launch)
{
    clone_monitor(launch);
    return 0;
}

static bool holds(const struct mg_death_mapping *mapping, const void *address)
{
    return (uintptr_t)address >= mapping->start && (uintptr_t)address < mapping->end;
}

/* Keeps the modules, the kernel's own mappings, and this thread's stack and variables. */
static void drop_copied_memory(void)
{
    uselocale(LC_GLOBAL_LOCALE); /* any other is on the heap */
    for (struct mg_death_mapping mapping = { 0 }, above;;) {
        above.end = 0;
        mg_maps_find(mapping.end, NULL, &mapping, &above);
        mapping = mapping.end ? mapping : above;
        if (!mapping.end)
            return;
        bool is_data =
            !mapping.name[0] || !strcmp(mapping.name, "[heap]") || strchr(mapping.permissions, 's');
        if (is_data && !holds(&mapping, &mapping) && !holds(&mapping, &errno))
            syscall(SYS_munmap, mapping.start, mapping.end - mapping.start);
    }
}

static int go_between_and_stay(void *argument)
{
    struct launch *launch = argument;
    syscall(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); /* for the monitor's own orphans */
    syscall(SYS_rt_sigaction, SIGCHLD, (const uint64_t[4]){ 0 }, NULL, _NSIG / CHAR_BIT);
    pid_t monitor = clone_monitor(launch);
    close_from(0);
    syscall(SYS_setsid);
    syscall(SYS_chdir, "/");
    __atomic_store_n(launch->outcome, launch->error, __ATOMIC_RELEASE);
    syscall(SYS_futex, launch->outcome, FUTEX_WAKE, 1, NULL, NULL, 0);
    if (monitor > 0) {
        drop_copied_memory();
        syscall(SYS_wait4, monitor, NULL, 0, NULL);
    }
    return 0;
}

static void spawn_orphan(struct launch *launch)
{
    int is_subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper, 0, 0, 0);
    if (is_subreaper)
        prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0);
    pid_t child = __clone(go_between, stacks[0] + STACK_BYTES, CLONE_VM | CLONE_VFORK, launch);
    if (child < 0)
        launch->error = errno;
    else
        syscall(SYS_wait4, child, NULL, __WALL, NULL);
    if (is_subreaper)
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
}

static void spawn_grandchild(struct launch *launch)
{
    int *outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (outcome == MAP_FAILED) {
        launch->error = errno;
        return;
    }
    *outcome = STARTING;
    launch->outcome = outcome;
    if (__clone(go_between_and_stay, stacks[0] + STACK_BYTES, 0, launch) < 0)
        *outcome = errno;
    syscall(SYS_futex, outcome, FUTEX_WAIT, STARTING, &(struct timespec){ .tv_sec = START_WAIT_S },
            NULL, 0);
    launch->error = *outcome == STARTING ? 0 : *outcome;
    munmap(outcome, sizeof *outcome);
}

int mg_spawn_monitor(const char *const *argv, int bell_fd, int pid_fd)
{
    struct launch launch = { .argv = argv, .bell_fd = bell_fd, .pid_fd = pid_fd };
    char segment[MG_SEGMENT_PATH_BYTES];
    mg_segment_path(segment, argv[2]);
    launch.has_gates = mg_segment_gates_address(&launch.gates, segment);
    choose_environment(&launch);
    choose_streams(&launch);

    /* A handler of the program's must not run in either child. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (getpid() == 1)
        spawn_grandchild(&launch);
    else
        spawn_orphan(&launch);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return launch.error;
}

void mg_spawn_admit_monitor(const char *segment)
{
    char text[sizeof(int32_t) + 1];
    if (!mg_proc_read(text, sizeof text, "/proc/sys/kernel/yama/ptrace_scope") || text[0] != '1')
        return;
    for (int waited_ms = 0; waited_ms < PID_WAIT_MS; waited_ms++) {
        int32_t pid;
        if (mg_proc_read(text, sizeof text, "%s/" MG_SEGMENT_MONITOR, segment) == sizeof pid) {
            memcpy(&pid, text, sizeof pid);
            prctl(PR_SET_PTRACER, pid, 0, 0, 0);
            return;
        }
        if (!mg_segment_has_monitor(segment))
            return;
        poll(NULL, 0, 1);
    }
}
