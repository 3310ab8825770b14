/* The system calls that a thread can be stuck in. The inspector's child.

   Ranks are grouped by what they are doing, so the words hold no thread or descriptor number. */
#include "inspect/stacks/syscalls.h"

#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>

/* What the phrase is completed with. */
enum object { NOTHING, DESCRIPTOR, PATH, PATH_AT, POLLED, FUTEX };

/* What a tracer's stop does to the call. */
enum halt { DISTURBS, RESUMES, RESUMES_ON_PIPE, FAILS_CLEANLY };

struct syscall {
    long number;
    const char *name, *phrase;
    enum object object;
    enum halt halt;
};

#define CALL(name, phrase, object, halt)                                                           \
    {                                                                                              \
        SYS_##name, #name, phrase, object, halt                                                    \
    }

static const char sleeping[] = "sleeping", for_events[] = "waiting for events",
                  for_connection[] = "waiting for a connection",
                  for_signal[] = "waiting for a signal";

static const struct syscall syscalls[] = {
    CALL(read, "reading", DESCRIPTOR, RESUMES_ON_PIPE),
    CALL(readv, "reading", DESCRIPTOR, RESUMES_ON_PIPE),
    CALL(pread64, "reading", DESCRIPTOR, DISTURBS),
    CALL(preadv, "reading", DESCRIPTOR, DISTURBS),
    CALL(getdents64, "listing", DESCRIPTOR, DISTURBS),
    CALL(recvfrom, "reading", DESCRIPTOR, FAILS_CLEANLY),
    CALL(recvmsg, "reading", DESCRIPTOR, FAILS_CLEANLY),
    CALL(write, "writing", DESCRIPTOR, FAILS_CLEANLY),
    CALL(writev, "writing", DESCRIPTOR, FAILS_CLEANLY),
    CALL(pwrite64, "writing", DESCRIPTOR, DISTURBS),
    CALL(pwritev, "writing", DESCRIPTOR, DISTURBS),
    CALL(sendto, "writing", DESCRIPTOR, FAILS_CLEANLY),
    CALL(sendmsg, "writing", DESCRIPTOR, FAILS_CLEANLY),
    CALL(sendfile, "writing", DESCRIPTOR, DISTURBS),
    CALL(fsync, "flushing", DESCRIPTOR, DISTURBS),
    CALL(fdatasync, "flushing", DESCRIPTOR, DISTURBS),
    CALL(ftruncate, "resizing", DESCRIPTOR, DISTURBS),
    CALL(fallocate, "resizing", DESCRIPTOR, DISTURBS),
    CALL(close, "closing a file", NOTHING, DISTURBS),
    CALL(ioctl, "controlling", DESCRIPTOR, DISTURBS),
    CALL(fstat, "examining", DESCRIPTOR, DISTURBS),
    CALL(flock, "waiting for a lock on", DESCRIPTOR, DISTURBS),
    CALL(fcntl, "waiting for a lock on", DESCRIPTOR, DISTURBS),
    CALL(openat, "opening", PATH_AT, DISTURBS),
    CALL(newfstatat, "examining", PATH_AT, DISTURBS),
    CALL(statx, "examining", PATH_AT, DISTURBS),
    CALL(faccessat, "examining", PATH_AT, DISTURBS),
    CALL(statfs, "examining", PATH, DISTURBS),
    CALL(unlinkat, "removing", PATH_AT, DISTURBS),
    CALL(mkdirat, "creating", PATH_AT, DISTURBS),
    CALL(accept, for_connection, NOTHING, FAILS_CLEANLY),
    CALL(accept4, for_connection, NOTHING, FAILS_CLEANLY),
    CALL(connect, "connecting", NOTHING, DISTURBS),
    CALL(nanosleep, sleeping, NOTHING, RESUMES),
    CALL(clock_nanosleep, sleeping, NOTHING, RESUMES),
    CALL(futex, "waiting for", FUTEX, RESUMES),
    CALL(ppoll, "waiting for", POLLED, RESUMES),
    CALL(pselect6, "waiting for", POLLED, RESUMES),
    CALL(epoll_pwait, for_events, NOTHING, FAILS_CLEANLY),
    CALL(io_getevents, "waiting for asynchronous I/O", NOTHING, FAILS_CLEANLY),
    CALL(wait4, "waiting for a child process", NOTHING, RESUMES),
    CALL(waitid, "waiting for a child process", NOTHING, RESUMES),
    CALL(clone, "starting a child process", NOTHING, DISTURBS),
    CALL(rt_sigsuspend, for_signal, NOTHING, RESUMES),
    CALL(rt_sigtimedwait, for_signal, NOTHING, FAILS_CLEANLY),
    CALL(semop, "waiting for a semaphore", NOTHING, FAILS_CLEANLY),
    CALL(semtimedop, "waiting for a semaphore", NOTHING, FAILS_CLEANLY),
    CALL(msgrcv, "waiting for a message queue", NOTHING, DISTURBS),
    CALL(mmap, "mapping memory", NOTHING, DISTURBS),
    CALL(munmap, "unmapping memory", NOTHING, DISTURBS),
    CALL(msync, "flushing mapped memory", NOTHING, DISTURBS),
#ifdef SYS_open /* the calls that newer architectures do without */
    CALL(open, "opening", PATH, DISTURBS),
    CALL(stat, "examining", PATH, DISTURBS),
    CALL(lstat, "examining", PATH, DISTURBS),
    CALL(access, "examining", PATH, DISTURBS),
    CALL(unlink, "removing", PATH, DISTURBS),
    CALL(rename, "renaming", PATH, DISTURBS),
    CALL(mkdir, "creating", PATH, DISTURBS),
    CALL(poll, "waiting for", POLLED, RESUMES),
    CALL(select, "waiting for", POLLED, RESUMES),
    CALL(epoll_wait, for_events, NOTHING, FAILS_CLEANLY),
    CALL(pause, for_signal, NOTHING, RESUMES),
    CALL(vfork, "starting a child process", NOTHING, DISTURBS),
#endif
    /* What a sleep, or a poll or futex with a timeout, turns into once it has been stopped. */
    CALL(restart_syscall, "waiting with a time limit", NOTHING, RESUMES),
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

static const char *name_path(struct mg_arena *arena, struct mg_peek *peek, uint64_t address)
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

/* The C library's locks, joins and conditions differ in the operation and the awaited value. */
static const char *name_futex(const struct mg_task *task, struct mg_peek *peek)
{
    enum { CONTENDED = 2 };
    int operation = (int)task->arguments[1] & FUTEX_CMD_MASK;
    uint32_t value = (uint32_t)task->arguments[2];
    bool is_private = task->arguments[1] & FUTEX_PRIVATE_FLAG;
    pthread_mutex_t mutex;

    if (!is_private && value > CONTENDED && mg_task_has_sibling(task, value))
        return "another thread to end";
    if (operation != FUTEX_LOCK_PI && (operation != FUTEX_WAIT || value != CONTENDED))
        return "another thread";
    if (!mg_peek_read(peek, task->arguments[0], &mutex, sizeof mutex) ||
        mutex.__data.__owner <= 0 || !mg_task_has_sibling(task, (uint64_t)mutex.__data.__owner))
        return "a lock";
    if (mutex.__data.__owner == task->tid)
        return "a lock that it holds itself";
    return mutex.__data.__owner == task->pid ? "a lock that the main thread holds"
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
        return name_path(arena, peek, task->arguments[call->object == PATH_AT]);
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

bool mg_syscalls_survives_halt(struct mg_arena *arena, const struct mg_task *task)
{
    const struct syscall *call = find(task->syscall);

    if (call && call->halt == RESUMES_ON_PIPE)
        return starts_with(mg_task_descriptor(arena, task, (int)task->arguments[0]), "pipe:");
    return call && call->halt == RESUMES;
}

bool mg_syscalls_can_repeat(long number)
{
    const struct syscall *call = find(number);

    return call && (call->halt == FAILS_CLEANLY || call->halt == RESUMES_ON_PIPE);
}

bool mg_syscalls_is_idle(const struct mg_task *task)
{
    enum { FUTEX_TIMEOUT = 3 };
    const struct syscall *call = task->state == 'S' ? find(task->syscall) : NULL;

    if (call && call->object == FUTEX)
        return !task->arguments[FUTEX_TIMEOUT];
    if (call && call->object == POLLED)
        return count_polled(task, call) > 0;
    return call && (call->phrase == for_events || call->phrase == for_connection ||
                    call->phrase == for_signal);
}
