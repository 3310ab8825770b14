/* Finds the children of a process, by going through /proc. Any context. */
#include "record/siblings.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static void end(struct mg_siblings *walk)
{
    if (walk->listing.fd >= 0)
        close(walk->listing.fd);
    walk->listing.fd = -1;
}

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
    end(walk);
    return false;
}

static bool is_busy(const struct mg_proc_stat *stat)
{
    return stat->state == 'R' || stat->state == 'D';
}

int32_t mg_siblings_find_busy(int32_t parent_pid, int32_t likely_pid)
{
    struct mg_siblings walk = { .parent_pid = parent_pid };

    if (likely_pid && mg_proc_stat(likely_pid, 0, &walk.stat) && is_busy(&walk.stat) &&
        walk.stat.parent_pid == parent_pid)
        return likely_pid;
    while (mg_siblings_next(&walk))
        if (walk.pid != getpid() && is_busy(&walk.stat)) {
            end(&walk);
            return walk.pid;
        }
    return 0;
}
