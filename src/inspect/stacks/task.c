/* Reads a thread's files in /proc, and its process's memory. The inspector's child. */
#include "inspect/stacks/task.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static bool read_file(const struct mg_task *task, const char *name, char *text, size_t room)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%" PRId32 "/task/%" PRId32 "/%s", task->pid, task->tid,
             name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;

    ssize_t bytes = read(fd, text, room - 1);
    close(fd);
    text[bytes > 0 ? bytes : 0] = '\0';
    return bytes > 0;
}

static const char *field(const char *status, const char *label)
{
    const char *found = strstr(status, label);

    return found ? found + strlen(label) : "";
}

static bool read_status(struct mg_task *task)
{
    char status[16384];

    if (!read_file(task, "status", status, sizeof status))
        return false;
    task->state = *field(status, "\nState:\t");
    task->traced = strtoull(field(status, "\nTracerPid:\t"), NULL, 10) != 0;
    task->sleeps = strtoull(field(status, "\nvoluntary_ctxt_switches:\t"), NULL, 10);
    return task->state != 'Z' && task->state != 'X';
}

/* The file reads "running", "-1 SP PC", or the call's number, six arguments, SP and PC. */
static void read_syscall(struct mg_task *task)
{
    char text[256], *at = text;

    if (!read_file(task, "syscall", text, sizeof text))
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

uint64_t mg_task_user_ticks(const struct mg_task *task)
{
    enum { SPACES_AFTER_NAME = 12 };
    char text[1024];
    const char *at = read_file(task, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;

    for (int i = 0; at && i < SPACES_AFTER_NAME; i++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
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
static const unsigned char *page_at(struct mg_peek *peek, uint64_t address)
{
    size_t slot = address / MG_PEEK_PAGE_BYTES % MG_PEEK_PAGES;
    struct iovec here = { peek->pages[slot], MG_PEEK_PAGE_BYTES };
    struct iovec there = { (void *)(uintptr_t)address, MG_PEEK_PAGE_BYTES };

    if (address == 0)
        return NULL;
    if (peek->addresses[slot] == address)
        return peek->pages[slot];

    ssize_t bytes = process_vm_readv(peek->pid, &here, 1, &there, 1, 0);
    peek->denied |= bytes < 0 && (errno == EPERM || errno == ENOSYS);
    peek->addresses[slot] = bytes == MG_PEEK_PAGE_BYTES ? address : 0;
    return bytes == MG_PEEK_PAGE_BYTES ? peek->pages[slot] : NULL;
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
