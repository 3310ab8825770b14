/* The system calls that a thread can be stuck in. The inspector's child.

   Ranks are grouped by what they are doing, so the words hold no thread or descriptor number. */
#include "inspect/stacks/syscalls.h"

#include "inspect/stacks/futex.h"

#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>

/* What the phrase is completed with. */
enum object { NOTHING, DESCRIPTOR, PATH, PATH_AT, POLLED, FUTEX };

struct syscall {
    long number;
    const char *name, *phrase;
    enum object object;
};

#define CALL(name, phrase, object)                                                                 \
    {                                                                                              \
        SYS_##name, #name, phrase, object                                                          \
    }

static const char sleeping[] = "sleeping", for_events[] = "waiting for events",
                  for_connection[] = "waiting for a connection",
                  for_signal[] = "waiting for a signal";

static const struct syscall syscalls[] = {
    CALL(read, "reading", DESCRIPTOR),
    CALL(readv, "reading", DESCRIPTOR),
    CALL(pread64, "reading", DESCRIPTOR),
    CALL(preadv, "reading", DESCRIPTOR),
    CALL(getdents64, "listing", DESCRIPTOR),
    CALL(recvfrom, "reading", DESCRIPTOR),
    CALL(recvmsg, "reading", DESCRIPTOR),
    CALL(write, "writing", DESCRIPTOR),
    CALL(writev, "writing", DESCRIPTOR),
    CALL(pwrite64, "writing", DESCRIPTOR),
    CALL(pwritev, "writing", DESCRIPTOR),
    CALL(sendto, "writing", DESCRIPTOR),
    CALL(sendmsg, "writing", DESCRIPTOR),
    CALL(sendfile, "writing", DESCRIPTOR),
    CALL(fsync, "flushing", DESCRIPTOR),
    CALL(fdatasync, "flushing", DESCRIPTOR),
    CALL(ftruncate, "resizing", DESCRIPTOR),
    CALL(fallocate, "resizing", DESCRIPTOR),
    CALL(close, "closing a file", NOTHING),
    CALL(ioctl, "controlling", DESCRIPTOR),
    CALL(fstat, "examining", DESCRIPTOR),
    CALL(flock, "waiting for a lock on", DESCRIPTOR),
    CALL(fcntl, "waiting for a lock on", DESCRIPTOR),
    CALL(openat, "opening", PATH_AT),
    CALL(newfstatat, "examining", PATH_AT),
    CALL(statx, "examining", PATH_AT),
    CALL(faccessat, "examining", PATH_AT),
    CALL(statfs, "examining", PATH),
    CALL(unlinkat, "removing", PATH_AT),
    CALL(mkdirat, "creating", PATH_AT),
    CALL(accept, for_connection, NOTHING),
    CALL(accept4, for_connection, NOTHING),
    CALL(connect, "connecting", NOTHING),
    CALL(nanosleep, sleeping, NOTHING),
    CALL(clock_nanosleep, sleeping, NOTHING),
    CALL(futex, "waiting for", FUTEX),
    CALL(ppoll, "waiting for", POLLED),
    CALL(pselect6, "waiting for", POLLED),
    CALL(epoll_pwait, for_events, NOTHING),
    CALL(io_getevents, "waiting for asynchronous I/O", NOTHING),
    CALL(wait4, "waiting for a child process", NOTHING),
    CALL(waitid, "waiting for a child process", NOTHING),
    CALL(clone, "starting a child process", NOTHING),
    CALL(rt_sigsuspend, for_signal, NOTHING),
    CALL(rt_sigtimedwait, for_signal, NOTHING),
    CALL(semop, "waiting for a semaphore", NOTHING),
    CALL(semtimedop, "waiting for a semaphore", NOTHING),
    CALL(msgrcv, "waiting for a message queue", NOTHING),
    CALL(mmap, "mapping memory", NOTHING),
    CALL(munmap, "unmapping memory", NOTHING),
    CALL(msync, "flushing mapped memory", NOTHING),
#ifdef SYS_open /* the calls that newer architectures do without */
    CALL(open, "opening", PATH),
    CALL(stat, "examining", PATH),
    CALL(lstat, "examining", PATH),
    CALL(access, "examining", PATH),
    CALL(unlink, "removing", PATH),
    CALL(rename, "renaming", PATH),
    CALL(mkdir, "creating", PATH),
    CALL(poll, "waiting for", POLLED),
    CALL(select, "waiting for", POLLED),
    CALL(epoll_wait, for_events, NOTHING),
    CALL(pause, for_signal, NOTHING),
    CALL(vfork, "starting a child process", NOTHING),
#endif
    /* What a sleep, or a poll or futex with a timeout, turns into once it has been stopped. */
    CALL(restart_syscall, "waiting with a time limit", NOTHING),
};

static const struct syscall *find(long number)
{
    for (size_t i = 0; i < MG_LENGTH(syscalls); i++)
        if (syscalls[i].number == number)
            return &syscalls[i];
    return NULL;
}

static bool starts_with(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *name_descriptor(struct mg_arena *arena, const struct mg_task *task, int fd)
{
    static const char *const standard[] = { "stdin", "stdout", "stderr" };
    const char *target = mg_task_descriptor(arena, task, fd);
    bool is_file = starts_with(target, "/") && !starts_with(target, "/dev/pts/");

    if (fd >= 0 && fd < (int)MG_LENGTH(standard))
        return is_file ? mg_arena_printf(arena, "%s at %s", standard[fd], target) : standard[fd];
    if (starts_with(target, "/"))
        return target;
    if (starts_with(target, "pipe:"))
        return "a pipe";
    return starts_with(target, "socket:") ? "a socket" : "a descriptor";
}

const char *mg_syscalls_path(struct mg_arena *arena, struct mg_peek *peek, uint64_t address)
{
    char path[PATH_MAX];

    for (size_t i = 0; i < sizeof path && mg_peek_read(peek, address + i, &path[i], 1); i++)
        if (path[i] == '\0')
            return i > 0 ? mg_arena_copy(arena, path, i + 1) : "a file";
    return "a file";
}

static uint32_t count_polled(const struct mg_task *task, const struct syscall *call)
{
    return (uint32_t)task->arguments[strstr(call->name, "poll") ? 1 : 0];
}

size_t mg_syscalls_poll_count(const struct mg_task *task)
{
    const struct syscall *call = find(task->syscall);

    return call && call->object == POLLED && strstr(call->name, "poll") ? count_polled(task, call)
                                                                        : 0;
}

static const char *name_polled(struct mg_arena *arena, const struct mg_task *task,
                               struct mg_peek *peek, const struct syscall *call)
{
    bool is_poll = strstr(call->name, "poll");
    uint32_t count = count_polled(task, call);
    struct pollfd only = { .fd = 0 };

    if (count == 0)
        return "time to pass";
    if (count == 1 && (!is_poll || mg_peek_read(peek, task->arguments[0], &only, sizeof only)))
        return name_descriptor(arena, task, only.fd);
    return "events";
}

static const char *name_futex(const struct mg_task *task, struct mg_peek *peek)
{
    struct mg_futex futex = mg_futex_read(task, peek);

    if (futex.kind != MG_FUTEX_LOCK)
        return futex.kind == MG_FUTEX_JOIN ? "another thread to end" : "another thread";
    if (!futex.holder)
        return "a lock";
    if (futex.holder == task->tid)
        return "a lock that it holds itself";
    return futex.holder == task->pid ? "a lock that the main thread holds"
                                     : "a lock that another thread holds";
}

static const char *name_object(struct mg_arena *arena, const struct mg_task *task,
                               struct mg_peek *peek, const struct syscall *call)
{
    switch (call->object) {
    case DESCRIPTOR:
        return name_descriptor(arena, task, (int)task->arguments[0]);
    case PATH:
    case PATH_AT:
        return mg_syscalls_path(arena, peek, task->arguments[call->object == PATH_AT]);
    case POLLED:
        return name_polled(arena, task, peek, call);
    case FUTEX:
        return name_futex(task, peek);
    default:
        return NULL;
    }
}

const char *mg_syscalls_describe(struct mg_arena *arena, const struct mg_task *task,
                                 struct mg_peek *peek)
{
    const struct syscall *call = find(task->syscall);

    if (!call)
        return mg_arena_printf(arena, "blocked in system call %ld", task->syscall);

    const char *object = name_object(arena, task, peek, call);
    bool says_so = call->phrase == sleeping || starts_with(call->phrase, "waiting");
    return mg_arena_printf(arena, "%s%s%s%s (%s)", says_so ? "" : "blocked ", call->phrase,
                           object ? " " : "", object ? object : "", call->name);
}

bool mg_syscalls_is_idle(const struct mg_task *task)
{
    const struct syscall *call = task->state == 'S' ? find(task->syscall) : NULL;

    if (call && call->object == FUTEX)
        return mg_futex_is_endless(task);
    if (call && call->object == POLLED)
        return count_polled(task, call) > 0;
    return call && (call->phrase == for_events || call->phrase == for_connection ||
                    call->phrase == for_signal);
}
