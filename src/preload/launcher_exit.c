/* Lets the report be written before Open MPI's launcher leaves, and prints a verdict that it would
   lose. Signal handler: the launcher may call exit in one, so nothing here allocates. */
#include "preload/launcher_exit.h"

#include "base/clock.h"
#include "base/listing.h"
#include "rank/origin.h"
#include "rank/rank.h"
#include "record/identity.h"
#include "record/segment.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PATIENCE_MS = 5000,
    REQUEST_PATIENCE_MS = 1500, /* for a monitor on another host to begin its report */
    POLL_MS = 20,
    STATUS_WHEN_SIGNALLED = 1,
};

static struct {
    pid_t pid;
    char token[32];
    uint64_t exiting_ms;
    bool was_signalled, has_monitor_here;
} launcher;

static uint64_t waited_ms(void)
{
    return mg_clock_ms() - launcher.exiting_ms;
}

/* Calls `visit` for the names in a folder until it returns true. Returns whether it did. */
static bool find_entry(int parent_fd, const char *path,
                       bool (*visit)(int folder_fd, const char *name))
{
    struct mg_listing folder = { .fd =
                                     openat(parent_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) };
    const char *name;

    if (folder.fd < 0)
        return false;
    while ((name = mg_listing_next(&folder)) && !visit(folder.fd, name))
        continue;
    close(folder.fd);
    return name;
}

/* The monitor removes the mark when it has nothing more to report. */
static bool await_monitor_here(int root_fd, const char *name)
{
    char prefix[MG_SEGMENT_PATH_BYTES], segment[MG_SEGMENT_PATH_BYTES], mark[MG_SEGMENT_NAME_BYTES];

    (void)root_fd;
    mg_segment_path(prefix, "");
    bool is_ours =
        snprintf(segment, sizeof segment, MG_SEGMENT_ROOT "/%s", name) < (int)sizeof segment &&
        strncmp(segment, prefix, strlen(prefix)) == 0;
    int fd = is_ours ? mg_segment_open(segment) : -1;
    if (fd < 0)
        return false;
    snprintf(mark, sizeof mark, MG_SEGMENT_LAUNCHER "%d", launcher.pid);
    if (faccessat(fd, mark, F_OK, 0) == 0) {
        launcher.has_monitor_here = true;
        mg_segment_ring(segment, MG_RING_LAUNCHER_EXIT);
    }
    while (faccessat(fd, mark, F_OK, 0) == 0 && mg_segment_has_monitor(segment) &&
           waited_ms() < PATIENCE_MS)
        poll(NULL, 0, POLL_MS);
    close(fd);
    return false;
}

static bool is_our_monitor(int host_list_fd, const char *name)
{
    (void)host_list_fd;
    return strstr(name, launcher.token) != NULL;
}

/* Unless it was signalled, the launcher has passed the verdict on by itself. */
static bool take_verdict(int folder_fd)
{
    char name[NAME_MAX], text[4096];

    snprintf(name, sizeof name, MG_LAUNCH_VERDICT "%s", launcher.token);
    int fd = openat(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    for (ssize_t bytes; launcher.was_signalled && (bytes = read(fd, text, sizeof text)) > 0;)
        if (write(STDERR_FILENO, text, (size_t)bytes) != bytes)
            break;
    close(fd);
    unlinkat(folder_fd, name, 0);
    return true;
}

/* The names are those of a report folder: see docs/monitor.md. */
static bool await_verdict(int directory_fd, const char *name)
{
    int fd = strncmp(name, "mpiguard-", strlen("mpiguard-")) == 0
                 ? openat(directory_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                 : -1;
    bool taken = false;

    if (fd < 0)
        return false;
    for (bool may_come = true; may_come && !taken;) {
        may_come = launcher.was_signalled && !launcher.has_monitor_here &&
                   find_entry(fd, "hosts", is_our_monitor) &&
                   (waited_ms() < REQUEST_PATIENCE_MS || faccessat(fd, "request", F_OK, 0) == 0);
        taken = take_verdict(fd);
        if (may_come && !taken)
            poll(NULL, 0, POLL_MS);
    }
    close(fd);
    return taken;
}

/* In a child, because the file system may hang. */
static void await_other_hosts(void)
{
    const char *dir = mg_rank_options()->dir;
    pid_t child = (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);

    if (child == 0)
        syscall(SYS_exit_group,
                !find_entry(AT_FDCWD, *dir ? dir : mg_rank_start_directory(), await_verdict));
    for (uint64_t pause_ms = 1; child > 0 && waitpid(child, NULL, WNOHANG | __WALL) == 0;) {
        if (waited_ms() >= PATIENCE_MS + REQUEST_PATIENCE_MS) {
            kill(child, SIGKILL);
            return;
        }
        poll(NULL, 0, (int)pause_ms);
        pause_ms = mg_clamp(2 * pause_ms, 1, POLL_MS);
    }
}

static void await_monitors(int status, void *unused)
{
    (void)unused;
    if (status == 0 || getpid() != launcher.pid)
        return;
    launcher.exiting_ms = mg_clock_ms();
    launcher.was_signalled = status == STATUS_WHEN_SIGNALLED;
    find_entry(AT_FDCWD, MG_SEGMENT_ROOT, await_monitor_here);
    if (launcher.token[0])
        await_other_hosts();
}

void mg_launcher_exit_follow(void)
{
    const char *token = getenv(MG_LAUNCH_VARIABLE);

    launcher.pid = getpid();
    snprintf(launcher.token, sizeof launcher.token, "%s", token ? token : "");
    on_exit(await_monitors, NULL);
}
