/* Finds the children of a process, by going through /proc. Any context. */
#include "record/siblings.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Null at the end. */
static const char *next_name(struct mg_siblings *walk)
{
    if (!walk->filled)
        walk->folder_fd = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (walk->at >= walk->filled) {
        long bytes = syscall(SYS_getdents64, walk->folder_fd, walk->entries, sizeof walk->entries);
        if (bytes <= 0)
            return NULL;
        walk->at = 0;
        walk->filled = (size_t)bytes;
    }
    const struct dirent64 *entry = (const void *)&walk->entries[walk->at];
    walk->at += entry->d_reclen;
    return entry->d_name;
}

bool mg_siblings_next(struct mg_siblings *walk)
{
    for (const char *name; (name = next_name(walk));) {
        walk->pid = (int32_t)strtol(name, NULL, 10);
        if (walk->pid > 0 && mg_proc_stat(walk->pid, 0, &walk->stat) &&
            walk->stat.parent_pid == walk->parent_pid && walk->stat.state != 'Z')
            return true;
    }
    mg_siblings_end(walk);
    return false;
}

void mg_siblings_end(struct mg_siblings *walk)
{
    if (walk->folder_fd >= 0)
        close(walk->folder_fd);
    walk->folder_fd = -1;
}
