/* Finds out afterwards that the kernel killed a whole cgroup for lack of memory. Monitor or
   offline. */
#include "sampler/group_kill.h"

#include "base/proc.h"

#include <stdio.h>
#include <stdlib.h>

enum { VMSTAT_BYTES = 16384 };

static bool read_kills(const char *path, uint64_t *kills)
{
    static const char label[] = "\noom_kill ";
    char text[VMSTAT_BYTES];
    const char *line = mg_proc_read(text, sizeof text, "%s", path) ? strstr(text, label) : NULL;

    if (line)
        *kills = strtoull(line + strlen(label), NULL, 10);
    return line;
}

void mg_group_kill_prepare(struct mg_group_kill *kill, const struct mg_cgroups *cgroups)
{
    char folder[sizeof kill->counter], text[2];

    if (kill->is_known || cgroups->counters.count == 0)
        return;
    kill->is_known = true;
    kill->group_kills = cgroups->counters.items[0].first;
    snprintf(kill->counter, sizeof kill->counter, "%s", cgroups->counters.items[0].path);
    memcpy(folder, kill->counter, sizeof folder);
    for (char *slash; !kill->is_possible && (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        kill->is_possible =
            mg_proc_read(text, sizeof text, "%s/memory.oom.group", folder) && text[0] == '1';
    }
    kill->is_possible = kill->is_possible && read_kills("/proc/vmstat", &kill->host_kills);
}

uint64_t mg_group_kill_count(const struct mg_group_kill *kill, bool was_large)
{
    char counter[sizeof kill->counter];
    uint64_t kills;

    if (!kill->is_possible)
        return 0;
    snprintf(counter, sizeof counter, "%.*s", (int)sizeof counter - 1, kill->counter);
    if (read_kills(counter, &kills))
        return kills > kill->group_kills ? kills - kill->group_kills : 0;
    return was_large && read_kills("/proc/vmstat", &kills) && kills > kill->host_kills
               ? kills - kill->host_kills
               : 0;
}
