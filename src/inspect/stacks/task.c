/* Reads a thread's files in /proc, and its process's memory. The inspector's child. */
#include "inspect/stacks/task.h"

#include "base/proc.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static const char *field(const char *status, const char *label)
{
    const char *found = strstr(status, label);

    return found ? found + strlen(label) : "";
}

static bool read_status(struct mg_task *task)
{
    char status[16384];

    if (!mg_proc_read(status, sizeof status, "/proc/%d/task/%d/status", task->pid, task->tid))
        return false;
    task->state = *field(status, "\nState:\t");
    task->traced = strtoull(field(status, "\nTracerPid:\t"), NULL, 10) != 0;
    task->switches = strtoull(field(status, "\nvoluntary_ctxt_switches:\t"), NULL, 10) +
                     strtoull(field(status, "\nnonvoluntary_ctxt_switches:\t"), NULL, 10);
    task->caught_signals = strtoull(field(status, "\nSigCgt:\t"), NULL, 16);
    return task->state != 'Z' && task->state != 'X';
}

/* The file reads "running", "-1 SP PC", or the call's number, six arguments, SP and PC. */
static void read_syscall(struct mg_task *task)
{
    char text[256], *at = text;

    if (!mg_proc_read(text, sizeof text, "/proc/%d/task/%d/syscall", task->pid, task->tid))
        return;
    if (text[0] == 'r') {
        task->state = 'R';
        return;
    }

    long number = strtol(at, &at, 10);
    for (size_t i = 0; number >= 0 && i < MG_LENGTH(task->arguments); i++)
        task->arguments[i] = strtoull(at, &at, 16);
    task->syscall = number >= 0 ? number : MG_NO_SYSCALL;
    task->sp = strtoull(at, &at, 16);
    task->pc = strtoull(at, &at, 16);
    task->at_rest = task->pc != 0;
}

bool mg_task_read(struct mg_task *task, int32_t pid, int32_t tid)
{
    *task = (struct mg_task){ .pid = pid, .tid = tid, .syscall = MG_NO_SYSCALL };
    if (!read_status(task))
        return false;
    if (task->state != 'R')
        read_syscall(task);
    return true;
}

struct mg_tasks mg_task_list(struct mg_arena *arena, int32_t pid)
{
    struct mg_tasks tasks = { 0 };
    char path[64];

    snprintf(path, sizeof path, "/proc/%" PRId32 "/task", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return tasks;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int32_t tid = (int32_t)strtol(entry->d_name, NULL, 10);
        struct mg_task task;

        if (tid > 0 && mg_task_read(&task, pid, tid))
            *MG_PUSH(arena, tasks.all) = task;
    }
    closedir(folder);
    return tasks;
}

/* The descriptor holds the list of robust mutexes, which the C library tells the kernel of. */
uint64_t mg_task_control_block(const struct mg_task *task)
{
    uint64_t head = 0;
    size_t bytes;

    return syscall(SYS_get_robust_list, task->tid, &head, &bytes) == 0 ? head : 0;
}

/* Any thread but the first has its descriptor above its stack, in the same mapping. */
bool mg_task_find_stack(const struct mg_task *task, uint64_t *low, uint64_t *high)
{
    uint64_t top = task->tid == task->pid ? 0 : mg_task_control_block(task);
    char line[PATH_MAX], *at;
    bool found = false;

    snprintf(line, sizeof line, "/proc/%" PRId32 "/maps", task->tid);
    FILE *maps = fopen(line, "re");
    if (!maps)
        return false;
    while (!found && fgets(line, sizeof line, maps)) {
        *low = strtoull(line, &at, 16);
        *high = strtoull(at + 1, NULL, 16);
        found =
            task->tid == task->pid ? strstr(line, " [stack]\n") != NULL : *low < top && top < *high;
    }
    fclose(maps);
    if (top)
        *high = top;
    return found;
}

bool mg_task_has_sibling(const struct mg_task *task, uint64_t tid)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%" PRId32 "/task/%" PRIu64, task->pid, tid);
    return access(path, F_OK) == 0;
}

const char *mg_task_descriptor(struct mg_arena *arena, const struct mg_task *task, int fd)
{
    char link[64], target[PATH_MAX];

    snprintf(link, sizeof link, "/proc/%" PRId32 "/fd/%d", task->tid, fd);
    ssize_t length = readlink(link, target, sizeof target);
    return length > 0 ? mg_arena_printf(arena, "%.*s", (int)length, target) : NULL;
}

/* Unlike /proc/PID/mem, this call never touches a device's memory, where a read can have effects.
 */
bool mg_peek_copy(struct mg_peek *peek, uint64_t address, void *buffer, size_t bytes)
{
    struct iovec here = { buffer, bytes }, there = { (void *)(uintptr_t)address, bytes };
    ssize_t copied = process_vm_readv(peek->pid, &here, 1, &there, 1, 0);

    peek->denied |= copied < 0 && (errno == EPERM || errno == ENOSYS);
    return copied == (ssize_t)bytes;
}

static const unsigned char *page_at(struct mg_peek *peek, uint64_t address)
{
    size_t slot = address / MG_PEEK_PAGE_BYTES % MG_PEEK_PAGES;

    if (address != 0 && peek->addresses[slot] != address)
        peek->addresses[slot] =
            mg_peek_copy(peek, address, peek->pages[slot], MG_PEEK_PAGE_BYTES) ? address : 0;
    return address != 0 && peek->addresses[slot] == address ? peek->pages[slot] : NULL;
}

bool mg_peek_read(struct mg_peek *peek, uint64_t address, void *buffer, size_t bytes)
{
    for (char *out = buffer; bytes > 0;) {
        size_t skip = address % MG_PEEK_PAGE_BYTES;
        size_t part = bytes < MG_PEEK_PAGE_BYTES - skip ? bytes : MG_PEEK_PAGE_BYTES - skip;
        const unsigned char *page = page_at(peek, address - skip);

        if (!page)
            return false;
        memcpy(out, page + skip, part);
        out += part;
        address += part;
        bytes -= part;
    }
    return true;
}

uint64_t mg_peek_word(struct mg_peek *peek, uint64_t address)
{
    uint64_t word = 0;

    return mg_peek_read(peek, address, &word, sizeof word) ? word : 0;
}

void mg_peek_forget(struct mg_peek *peek)
{
    memset(peek->addresses, 0, sizeof peek->addresses);
}
