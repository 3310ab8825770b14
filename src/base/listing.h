/* Goes through the names in a folder without allocating, which opendir does. Any context. */
#pragma once

#include <dirent.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Set `fd`, which may be -1, and leave the rest zero. The caller closes it. */
struct mg_listing {
    int fd;
    size_t at, filled;
    _Alignas(struct dirent64) char entries[2048];
};

/* Null at the end. The name lasts until the next call. */
static inline const char *mg_listing_next(struct mg_listing *listing)
{
    if (listing->at >= listing->filled) {
        long bytes =
            syscall(SYS_getdents64, listing->fd, listing->entries, sizeof listing->entries);

        if (bytes <= 0)
            return NULL;
        listing->at = 0;
        listing->filled = (size_t)bytes;
    }
    const struct dirent64 *entry = (const void *)&listing->entries[listing->at];
    listing->at += entry->d_reclen;
    return entry->d_name;
}
