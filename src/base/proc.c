/* Small files of /proc, read without allocating. Any context, signal handlers included. */
#include "base/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* As proc(5) numbers them. */
enum {
    FIELD_PARENT = 4,
    FIELD_FLAGS = 9,
    FIELD_MAJOR_FAULTS = 12,
    FIELD_USER_TIME = 14,
    FIELD_SYSTEM_TIME = 15,
    FIELD_THREADS = 20,
    FIELD_START = 22,
    FIELD_VIRTUAL = 23,
    FIELD_RESIDENT = 24,
    FIELD_PENDING = 31,
    FIELD_PROCESSOR = 39,
    FIELD_EXIT_CODE = 52,
};

/* The first version of the kernel's struct pidfd_info, which few systems' headers have yet. */
struct exit_info {
    uint64_t mask, cgroup_id;
    uint32_t ids[11];
    int32_t wait_status;
};
#define EXIT_INFO_REQUEST _IOWR(0xFF, 11, struct exit_info)
#define EXIT_INFO_WANTED (UINT64_C(1) << 3)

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
        .flags = (uint32_t)fields[FIELD_FLAGS],
        .pending_signals = (uint32_t)fields[FIELD_PENDING],
        .wait_status = (int32_t)fields[FIELD_EXIT_CODE],
        .start_ticks = fields[FIELD_START],
        .cpu_ticks = fields[FIELD_USER_TIME] + fields[FIELD_SYSTEM_TIME],
        .major_faults = fields[FIELD_MAJOR_FAULTS],
        .processor = (uint32_t)fields[FIELD_PROCESSOR],
        .virtual_bytes = fields[FIELD_VIRTUAL],
        .resident_pages = fields[FIELD_RESIDENT],
    };
    return true;
}

uint64_t mg_proc_status_number(int32_t pid, const char *label, int base)
{
    char text[8192];
    const char *field =
        mg_proc_read(text, sizeof text, "/proc/%d/status", pid) ? strstr(text, label) : NULL;
    return field ? strtoull(field + strlen(label), NULL, base) : 0;
}

bool mg_proc_is_traced(int32_t pid)
{
    return mg_proc_status_number(pid, "\nTracerPid:", 10) != 0;
}

static bool forgoes_pidfds;

void mg_proc_forgo_pidfds(void)
{
    forgoes_pidfds = true;
}

int mg_proc_open_pidfd(int32_t pid)
{
#ifdef SYS_pidfd_open
    if (!forgoes_pidfds && !getenv("MPIGUARD_INTERNAL_NO_PIDFD"))
        return (int)syscall(SYS_pidfd_open, pid, 0);
#endif
    (void)pid;
    return -1;
}

/* The status is in /proc until the parent takes it, and since Linux 6.15 in the pidfd after. */
int32_t mg_proc_wait_status(int32_t pid, uint64_t start_ticks, int pidfd)
{
    struct mg_proc_stat stat;
    if (mg_proc_stat(pid, 0, &stat) && stat.start_ticks == start_ticks && !stat.virtual_bytes)
        return stat.wait_status;
    struct exit_info info = { .mask = EXIT_INFO_WANTED };
    if (pidfd >= 0 && ioctl(pidfd, EXIT_INFO_REQUEST, &info) == 0 && (info.mask & EXIT_INFO_WANTED))
        return info.wait_status;
    return -1;
}

uint64_t mg_proc_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}
