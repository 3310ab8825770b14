/* Finds the children of a process, by going through /proc. Any context. */
#include "record/siblings.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

bool mg_siblings_next(struct mg_siblings *walk)
{
    if (!walk->listing.filled)
        walk->listing.fd = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (const char *name; (name = mg_listing_next(&walk->listing));) {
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
    if (walk->listing.fd >= 0)
        close(walk->listing.fd);
    walk->listing.fd = -1;
}
