/* Follows a blocked thread's wait to whoever could end it, and on from there. The inspector's
   child.

   "The main thread waits for child 41 (sh): that one waits for child 42 (seq), which waits for
   rank 0 to read from a full pipe". */
#include "inspect/clues/survey.h"

#include "base/proc.h"
#include "inspect/stacks/futex.h"
#include "inspect/stacks/syscalls.h"
#include "snapshot/model/clues.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_STEPS = 4, MOST_POLLED = 8 };

struct chase {
    struct mg_processes *processes;
    struct mg_arena *arena;
    struct mg_peek *peek;
    struct mg_task task; /* the one at hand */
};

/* One step of a wait. */
struct link {
    const char *words; /* "waits for child 42 (seq)"; null if the wait leads to nobody */
    int32_t pid, tid;  /* who that is; 0 if the chase ends here */
};

/* Under Yama a rank's children hide their system call from us, but not the kernel's function. */
static bool sleeps_in(const struct mg_task *task, const char *function)
{
    char name[128];

    return mg_proc_read(name, sizeof name, "/proc/%d/task/%d/wchan", task->pid, task->tid) &&
           strstr(name, function);
}

static struct link follow_child(struct chase *chase)
{
    const struct mg_task *task = &chase->task;
    int32_t wanted = 0, child = 0;
    size_t count = 0;

    if (task->syscall == SYS_wait4)
        wanted = (int32_t)task->arguments[0];
    else if (task->syscall == SYS_waitid)
        wanted = task->arguments[0] == P_PID ? (int32_t)task->arguments[1] : 0;
    else if (task->at_rest || !sleeps_in(task, "do_wait"))
        return (struct link){ 0 };

    mg_processes_list(chase->processes);
    MG_EACH (process, chase->processes->all) {
        if (process->parent_pid == task->pid && (wanted <= 0 || process->pid == wanted))
            child = count++ ? child : process->pid;
    }
    if (!child)
        return (struct link){ 0 };

    const char *others =
        count > 1 ? mg_arena_printf(chase->arena, "%zu children, such as ", count) : "";
    return (struct link){ mg_arena_printf(chase->arena, "waits for %s%s", others,
                                          mg_processes_name(chase->processes, "child", child)),
                          child, child };
}

static const char *name_thread(struct mg_arena *arena, int32_t pid, int32_t tid)
{
    return tid == pid ? "the main thread" : mg_arena_printf(arena, "thread %" PRId32, tid);
}

static struct link follow_futex(struct chase *chase)
{
    const struct mg_task *task = &chase->task;
    struct mg_futex futex =
        task->syscall == SYS_futex ? mg_futex_read(task, chase->peek) : (struct mg_futex){ 0 };

    if (!futex.holder || futex.holder == task->tid)
        return (struct link){ 0 };
    return (struct link){ mg_arena_printf(chase->arena, "waits %s %s",
                                          futex.kind == MG_FUTEX_JOIN ? "to join"
                                                                      : "for a lock held by",
                                          name_thread(chase->arena, task->pid, futex.holder)),
                          task->pid, futex.holder };
}

/* /proc/locks has a line for each lock, followed by lines with "->" for those who wait for it. */
static int32_t find_lock_holder(int32_t waiter)
{
    FILE *locks = fopen("/proc/locks", "re");
    int32_t holder = 0, found = 0;
    char line[256];

    while (locks && !found && fgets(line, sizeof line, locks)) {
        const char *mode =
            strstr(line, " WRITE ") ? strstr(line, " WRITE ") : strstr(line, " READ ");
        int32_t pid = mode ? (int32_t)strtol(mode + strlen(" READ "), NULL, 10) : 0;

        if (!strstr(line, "->"))
            holder = pid;
        else if (pid == waiter)
            found = holder;
    }
    if (locks)
        fclose(locks);
    return found;
}

static struct link follow_file_lock(struct chase *chase)
{
    const struct mg_task *task = &chase->task;
    bool locks = task->syscall == SYS_flock ||
                 (task->syscall == SYS_fcntl && task->arguments[1] == F_SETLKW);
    int32_t holder = locks ? find_lock_holder(task->pid) : 0;
    const char *file =
        holder > 0 ? mg_task_descriptor(chase->arena, task, (int)task->arguments[0]) : NULL;

    if (!file)
        return (struct link){ 0 };
    return (struct link){ mg_arena_printf(chase->arena, "waits for a lock on %s held by %s",
                                          basename(file),
                                          mg_processes_name(chase->processes, "process", holder)),
                          holder == task->pid ? 0 : holder, holder };
}

/* Null unless the descriptor is a pipe or a FIFO. */
static const char *pipe_at(struct chase *chase, int fd)
{
    struct stat status;
    char link[64];

    snprintf(link, sizeof link, "/proc/%" PRId32 "/fd/%d", chase->task.tid, fd);
    return stat(link, &status) == 0 && S_ISFIFO(status.st_mode)
               ? mg_task_descriptor(chase->arena, &chase->task, fd)
               : NULL;
}

/* The pipe that the thread is blocked on, or the first that it polls. */
static const char *find_pipe(struct chase *chase, bool *writes)
{
    const struct mg_task *task = &chase->task;
    size_t polled = mg_syscalls_poll_count(task);
    struct pollfd entry;

    *writes = task->at_rest ? task->syscall == SYS_write || task->syscall == SYS_writev
                            : sleeps_in(task, "pipe_write");
    if (!task->at_rest) /* a tool's own output or input is the likely one */
        return *writes || sleeps_in(task, "pipe_read") ? pipe_at(chase, *writes) : NULL;
    if (*writes || task->syscall == SYS_read || task->syscall == SYS_readv)
        return pipe_at(chase, (int)task->arguments[0]);
    for (size_t i = 0; i < polled && polled <= MOST_POLLED; i++) {
        if (!mg_peek_read(chase->peek, task->arguments[0] + i * sizeof entry, &entry, sizeof entry))
            break;
        const char *pipe = pipe_at(chase, entry.fd);
        *writes = entry.events & POLLOUT;
        if (pipe)
            return pipe;
    }
    return NULL;
}

static struct link follow_pipe(struct chase *chase)
{
    bool writes;
    const char *pipe = find_pipe(chase, &writes);
    int32_t pid = chase->task.pid,
            other = pipe ? mg_processes_pipe_end(chase->processes, pipe, writes, pid) : 0;

    if (!other)
        return (struct link){ 0 };
    return (struct link){ mg_arena_printf(
                              chase->arena, "waits for %s to %s %s",
                              other == pid ? "its own process"
                                           : mg_processes_name(chase->processes, "process", other),
                              writes ? "read from" : "write to",
                              pipe[0] == '/' ? pipe
                              : writes       ? "a full pipe"
                                             : "a pipe"),
                          other == pid ? 0 : other, other };
}

static struct link follow_fifo(struct chase *chase)
{
    const struct mg_task *task = &chase->task;

    if (task->syscall != SYS_openat ||
        !(sleeps_in(task, "wait_for_partner") || sleeps_in(task, "fifo_open")))
        return (struct link){ 0 };
    return (struct link){ .words = mg_arena_printf(
                              chase->arena,
                              "waits for some process to open the other end of the FIFO %s",
                              mg_syscalls_path(chase->arena, chase->peek, task->arguments[1])) };
}

static struct link follow(struct chase *chase)
{
    static struct link (*const ways[])(struct chase *) = { follow_child, follow_futex,
                                                           follow_file_lock, follow_pipe,
                                                           follow_fifo };
    struct link link = { 0 };

    chase->peek->pid = chase->task.pid;
    mg_peek_forget(chase->peek);
    for (size_t i = 0; i < MG_LENGTH(ways) && !link.words && chase->task.state == 'S'; i++)
        link = ways[i](chase);
    return link;
}

static const char *describe(struct chase *chase)
{
    const struct mg_task *task = &chase->task;

    if (task->state == 'R')
        return "running";
    if (task->state == 'T' || task->state == 't')
        return "stopped";
    return task->syscall == MG_NO_SYSCALL ? "blocked"
                                          : mg_syscalls_describe(chase->arena, task, chase->peek);
}

/* The rest of the report tells what other ranks are doing, and what a thread in MPI waits for. */
static bool is_told_elsewhere(const struct mg_job *job, const struct mg_task *start,
                              struct link link)
{
    MG_EACH (rank, job->ranks) {
        if (rank->process.pid != link.pid)
            continue;
        if (link.pid != start->pid || link.tid == start->tid)
            return true;
        MG_EACH (thread, rank->threads)
            if (thread->tid == (uint32_t)link.tid && thread->activity != MG_ACTIVITY_OUTSIDE)
                return true;
    }
    return false;
}

void mg_survey_wait(struct mg_processes *processes, struct mg_rank *rank,
                    const struct mg_task *task)
{
    struct mg_arena *arena = &processes->job->arena;
    struct mg_peek peek = { 0 };
    struct chase chase = { processes, arena, &peek, *task };
    const char *detail = "";

    /* A rank's standard input leads to the launcher, which only passes it on. */
    if (task->syscall == SYS_read && task->arguments[0] == STDIN_FILENO)
        return;

    struct link link = follow(&chase);
    if (!link.words || (link.pid == task->pid && is_told_elsewhere(processes->job, task, link)))
        return;

    const char *what =
        mg_arena_printf(arena, "%s %s", name_thread(arena, task->pid, task->tid), link.words);
    for (int step = 1; link.pid && !is_told_elsewhere(processes->job, task, link) &&
                       mg_task_read(&chase.task, link.pid, link.tid);
         step++) {
        link = follow(&chase);
        link.pid = step < MOST_STEPS ? link.pid : 0;
        detail =
            mg_arena_printf(arena, "%s%s %s%s", detail, *detail ? ", which" : "that one",
                            link.words ? "" : "is ", link.words ? link.words : describe(&chase));
    }
    mg_clues_add(processes->job, rank, MG_CLUE_BLOCKED, 0, what, detail)->tid = (uint32_t)task->tid;
}
