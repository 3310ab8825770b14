/* Where the process started from, and where its installation is. Runs in the rank. Both are noted
   before main, since the library may have been named relative to a directory that is later left. */
#include "rank/origin.h"

#include "rank/loader/dynamic.h"
#include "rank/rank.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char start_directory[PATH_MAX];
static const char *library_name; /* as the loader has it */

/* Other constructors may need the answers before this one has had its turn. */
__attribute__((constructor)) static void note_origin(void)
{
    if (library_name)
        return;
    if (!getcwd(start_directory, sizeof start_directory))
        start_directory[0] = '\0';
    struct mg_dynamic own;
    if (mg_dynamic_by_address(&library_name, &own))
        library_name = own.path[0] ? own.path : "/proc/self/exe";
}

const char *mg_rank_start_directory(void)
{
    note_origin();
    return start_directory;
}

/* realpath may allocate, so the kernel is asked. The path stays as it is on failure. */
static void resolve_links(char *path, size_t path_bytes)
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return;
    char link[32], target[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, target, sizeof target);
    close(fd);
    if (length > 0 && (size_t)length < path_bytes && (size_t)length < sizeof target) {
        memcpy(path, target, (size_t)length);
        path[length] = '\0';
    }
}

bool mg_rank_library_path(char *path, size_t path_bytes)
{
    note_origin();
    if (!library_name)
        return false;
    bool absolute = library_name[0] == '/';
    int length = snprintf(path, path_bytes, "%s%s%s", absolute ? "" : start_directory,
                          absolute ? "" : "/", library_name);
    if (length < 0 || (size_t)length >= path_bytes)
        return false;
    resolve_links(path, path_bytes);
    return true;
}

bool mg_rank_locate(const char *relative_path, char *path, size_t path_bytes)
{
    if (!mg_rank_library_path(path, path_bytes))
        return false;
    char *name = strrchr(path, '/') + 1;
    size_t bytes = strlen(relative_path) + 1;
    if (bytes > path_bytes - (size_t)(name - path))
        return false;
    memcpy(name, relative_path, bytes);
    return true;
}
