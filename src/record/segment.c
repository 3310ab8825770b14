/* A job's folder in one host's shared memory. Any context; async-signal-safe. */
#include "record/segment.h"

#include "base/listing.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_own(const struct stat *status)
{
    return S_ISDIR(status->st_mode) && status->st_uid == geteuid() && !(status->st_mode & 077);
}

/* Looks for an own folder whose path is `path` and a suffix, and adds that suffix if there is one.
 */
static bool find_renamed(char path[MG_SEGMENT_PATH_BYTES])
{
    const char *name = path + sizeof MG_SEGMENT_ROOT;
    size_t length = strlen(name);
    struct mg_listing root = { .fd = open(MG_SEGMENT_ROOT, O_RDONLY | O_DIRECTORY | O_CLOEXEC) };
    const char *entry;
    struct stat status;

    while ((entry = mg_listing_next(&root)))
        if (strncmp(entry, name, length) == 0 && entry[length] == '~' &&
            fstatat(root.fd, entry, &status, AT_SYMLINK_NOFOLLOW) == 0 && is_own(&status))
            break;
    if (entry)
        strncat(path, entry + length, MG_SEGMENT_PATH_BYTES - 1 - strlen(path));
    if (root.fd >= 0)
        close(root.fd);
    return entry;
}

/* The other user may give a name up again at any time, so a folder that exists comes first. */
void mg_segment_path(char path[MG_SEGMENT_PATH_BYTES], const char *job_id)
{
    int length =
        snprintf(path, MG_SEGMENT_PATH_BYTES, MG_SEGMENT_ROOT "/mpiguard-%u-%s", geteuid(), job_id);
    struct stat status;

    if (!*job_id || (lstat(path, &status) == 0 && is_own(&status)) || find_renamed(path))
        return;
    for (unsigned number = 1; lstat(path, &status) == 0 && !is_own(&status); number++)
        snprintf(path + length, MG_SEGMENT_PATH_BYTES - (size_t)length, "~%u", number);
}

int mg_segment_open(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -1;
    struct stat status;
    if (fstat(fd, &status) == 0 && is_own(&status))
        return fd;
    close(fd);
    errno = EACCES;
    return -1;
}

bool mg_segment_lock(int folder_fd, int operation, uint32_t wait_ms)
{
    for (uint32_t waited_ms = 0; flock(folder_fd, operation | LOCK_NB) != 0; waited_ms++) {
        if (errno != EWOULDBLOCK || waited_ms >= wait_ms)
            return false;
        poll(NULL, 0, 1);
    }
    return true;
}

static int open_bell(const char *path, int access)
{
    char bell[MG_SEGMENT_PATH_BYTES + sizeof MG_SEGMENT_BELL];
    snprintf(bell, sizeof bell, "%s/" MG_SEGMENT_BELL, path);
    int fd = open(bell, access | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 ||
        (fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) && status.st_uid == geteuid()))
        return fd;
    close(fd);
    errno = EACCES;
    return -1;
}

void mg_segment_ring(const char *path, enum mg_ring ring)
{
    /* As a reader too, the writer can get no SIGPIPE. */
    int fd = open_bell(path, O_RDWR);
    if (fd < 0)
        return;
    char byte = (char)ring;
    ssize_t written = write(fd, &byte, 1);
    (void)written; /* if the FIFO is full, the monitor will wake anyway */
    close(fd);
}

bool mg_segment_gates_address(struct sockaddr_un *address, const char *path)
{
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    return snprintf(address->sun_path, sizeof address->sun_path, "%s/gates", path) <
           (int)sizeof address->sun_path;
}

bool mg_segment_has_monitor(const char *path)
{
    int fd = open_bell(path, O_WRONLY); /* fails unless somebody reads */
    if (fd < 0)
        return errno == EMFILE || errno == ENFILE || errno == ENOMEM;
    close(fd);
    return true;
}

static bool holds_record(int folder_fd)
{
    struct mg_listing folder = { .fd = folder_fd };
    for (const char *name; (name = mg_listing_next(&folder));)
        if (!strncmp(name, MG_SEGMENT_RECORD, strlen(MG_SEGMENT_RECORD)))
            return true;
    return false;
}

static void remove_files(int folder_fd)
{
    struct mg_listing folder = { .fd = folder_fd };
    lseek(folder_fd, 0, SEEK_SET);
    for (const char *name; (name = mg_listing_next(&folder));)
        unlinkat(folder_fd, name, 0);
}

void mg_segment_remove(const char *path, bool if_unused)
{
    int fd = mg_segment_open(path);
    if (fd < 0)
        return;
    if (!if_unused || (mg_segment_lock(fd, LOCK_EX, 100) && !holds_record(fd))) {
        remove_files(fd);
        rmdir(path);
    }
    close(fd);
}
