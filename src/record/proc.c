/* Small files of /proc, read without allocating. Any context, signal handlers included. */
#include "record/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* As proc(5) numbers them. */
enum {
    FIELD_PARENT = 4,
    FIELD_USER_TIME = 14,
    FIELD_SYSTEM_TIME = 15,
    FIELD_THREADS = 20,
    FIELD_START = 22,
    FIELD_VIRTUAL = 23,
    FIELD_RESIDENT = 24,
    FIELD_EXIT_CODE = 52,
};

size_t mg_proc_read(char *text, size_t text_bytes, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list values;
    va_start(values, path_format);
    vsnprintf(path, sizeof path, path_format, values);
    va_end(values);

    text[0] = '\0';
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t length = read(fd, text, text_bytes - 1);
    int error = length == 0 ? ENODATA : errno;
    close(fd);
    errno = error;
    if (length <= 0)
        return 0;
    text[length] = '\0';
    return (size_t)length;
}

bool mg_proc_stat(int32_t pid, int32_t tid, struct mg_proc_stat *stat)
{
    char text[1024];
    if (!(tid ? mg_proc_read(text, sizeof text, "/proc/%d/task/%d/stat", pid, tid)
              : mg_proc_read(text, sizeof text, "/proc/%d/stat", pid)))
        return false;

    /* The program's name comes second, in parentheses, and may itself hold any character. */
    char *cursor = strrchr(text, ')');
    if (!cursor || strlen(cursor) < 4) {
        errno = EINVAL;
        return false;
    }
    char state = cursor[2];
    cursor += 3;
    uint64_t fields[FIELD_EXIT_CODE + 1] = { 0 };
    for (int field = FIELD_PARENT; field <= FIELD_EXIT_CODE; field++)
        fields[field] = strtoull(cursor, &cursor, 10);

    *stat = (struct mg_proc_stat){
        .state = state,
        .parent_pid = (int32_t)fields[FIELD_PARENT],
        .threads = (uint32_t)fields[FIELD_THREADS],
        .wait_status = (int32_t)fields[FIELD_EXIT_CODE],
        .start_ticks = fields[FIELD_START],
        .cpu_ticks = fields[FIELD_USER_TIME] + fields[FIELD_SYSTEM_TIME],
        .virtual_bytes = fields[FIELD_VIRTUAL],
        .resident_pages = fields[FIELD_RESIDENT],
    };
    return true;
}

uint64_t mg_proc_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}
