/* Finds the descriptor behind a SIGPIPE. Signal handler. */
#include "crash/capture.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_DESCRIPTORS_TRIED = 4096 };

static bool is_writable_channel(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) &&
           (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

static bool is_broken(int fd)
{
    struct pollfd question = { .fd = fd };
    return poll(&question, 1, 0) == 1 && (question.revents & (POLLERR | POLLHUP));
}

/* -1 unless exactly one is. */
static int find_broken(void)
{
    int found = -1;
    for (int fd = 0; fd < MOST_DESCRIPTORS_TRIED; fd++) {
        if (!is_writable_channel(fd) || !is_broken(fd))
            continue;
        if (found >= 0)
            return -1;
        found = fd;
    }
    return found;
}

void mg_descriptor_note(struct mg_death *death, int likely_fd)
{
    int fd = likely_fd >= 0 && is_writable_channel(likely_fd) ? likely_fd : find_broken();
    if (fd < 0)
        return;
    death->descriptor = fd;

    char path[48];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", fd);
    ssize_t length = readlink(path, death->text, sizeof death->text - 1);
    death->text[length > 0 ? length : 0] = '\0';
}
