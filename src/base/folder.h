/* Going through the names in a folder. Any context but a signal handler. */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

/* Takes over `fd`, which may be -1. Returns null with errno set. */
static inline DIR *mg_folder_of(int fd)
{
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder && fd >= 0)
        close(fd);
    return folder;
}

static inline DIR *mg_folder_at(int parent_fd, const char *path)
{
    return mg_folder_of(openat(parent_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

static inline void mg_folder_close(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

/* Declares a folder that is closed at the end of its scope. */
#define MG_FOLDER __attribute__((cleanup(mg_folder_close))) DIR *

/* Leaves out hidden entries. A null folder has none. */
#define MG_EACH_ENTRY(entry, folder)                                                               \
    for (const struct dirent *entry; (folder) && (entry = readdir(folder));)                       \
        if (entry->d_name[0] != '.')
