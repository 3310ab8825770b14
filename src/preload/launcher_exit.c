/* Lets the report be written before Open MPI's launcher leaves its ranks behind. Signal handler:
   the launcher calls exit in one. */
#include "preload/launcher_exit.h"

#include "base/clock.h"
#include "record/segment.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PATIENCE_MS = 5000, POLL_MS = 10 };

static pid_t launcher_pid;

/* The monitor removes the mark when it has nothing more to report. */
static void await_monitor(const char *segment, uint64_t deadline_ms)
{
    char mark[MG_SEGMENT_NAME_BYTES];
    int fd = mg_segment_open(segment);

    if (fd < 0)
        return;
    snprintf(mark, sizeof mark, MG_SEGMENT_LAUNCHER "%d", launcher_pid);
    if (faccessat(fd, mark, F_OK, 0) == 0)
        mg_segment_ring(segment, MG_RING_LAUNCHER_EXIT);
    while (faccessat(fd, mark, F_OK, 0) == 0 && mg_segment_has_monitor(segment) &&
           mg_clock_ms() < deadline_ms)
        poll(NULL, 0, POLL_MS);
    close(fd);
}

/* opendir is not used, because it allocates. */
static void await_monitors(int status, void *unused)
{
    (void)unused;
    if (status == 0 || getpid() != launcher_pid)
        return;

    _Alignas(struct dirent64) char entries[4096];
    char prefix[MG_SEGMENT_PATH_BYTES], path[MG_SEGMENT_PATH_BYTES];
    uint64_t deadline_ms = mg_clock_ms() + PATIENCE_MS;
    int root_fd = open(MG_SEGMENT_ROOT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (root_fd < 0)
        return;
    mg_segment_path(prefix, "");
    for (long bytes; (bytes = syscall(SYS_getdents64, root_fd, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < bytes;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            if (snprintf(path, sizeof path, MG_SEGMENT_ROOT "/%s", entry->d_name) <
                    (int)sizeof path &&
                strncmp(path, prefix, strlen(prefix)) == 0)
                await_monitor(path, deadline_ms);
            at += entry->d_reclen;
        }
    }
    close(root_fd);
}

void mg_launcher_exit_follow(void)
{
    launcher_pid = getpid();
    on_exit(await_monitors, NULL);
}
