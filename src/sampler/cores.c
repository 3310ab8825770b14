/* Finds ranks that are bound to fewer cores than there are ranks, while other cores are idle.
   Monitor. */
#include "sampler/cores.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The columns of /proc/stat that add up to a core's time. */
enum { IDLE_COLUMN = 3, IO_WAIT_COLUMN = 4, COLUMNS = 8 };

enum { IDLE_PERCENT = 70 };

static bool is_within(const cpu_set_t *part, const cpu_set_t *whole)
{
    cpu_set_t both;

    CPU_AND(&both, part, whole);
    return CPU_EQUAL(&both, part);
}

struct mg_crowd mg_cores_find_crowd(struct mg_arena *arena, const struct mg_binding *bindings,
                                    size_t count)
{
    struct mg_crowd crowd = { 0 };

    for (size_t i = 0; i < count; i++) {
        const cpu_set_t *cores = &bindings[i].cores;
        int confined = 0;

        for (size_t j = 0; j < count; j++)
            confined += is_within(&bindings[j].cores, cores);
        if (confined > CPU_COUNT(cores))
            CPU_OR(&crowd.cores, &crowd.cores, cores);
    }
    for (size_t i = 0; i < count; i++)
        if (is_within(&bindings[i].cores, &crowd.cores))
            mg_rankset_add(arena, &crowd.ranks, bindings[i].world_rank);
    return crowd;
}

void mg_cores_read_times(struct mg_core_times *times, const char *path)
{
    FILE *file = fopen(path, "re");
    char line[512];

    if (!file)
        return;
    while (fgets(line, sizeof line, file) && strncmp(line, "cpu", 3) == 0) {
        char *rest;
        unsigned long core = strtoul(line + 3, &rest, 10);

        if (line[3] == ' ' || core >= CPU_SETSIZE)
            continue;
        times->idle[core] = times->all[core] = 0;
        for (int column = 0; column < COLUMNS; column++) {
            uint64_t ticks = strtoull(rest, &rest, 10);
            times->all[core] += ticks;
            times->idle[core] += column == IDLE_COLUMN || column == IO_WAIT_COLUMN ? ticks : 0;
        }
    }
    fclose(file);
}

cpu_set_t mg_cores_idle(const cpu_set_t *cores, const struct mg_core_times *before,
                        const struct mg_core_times *after)
{
    cpu_set_t idle = { 0 };

    for (size_t core = 0; core < CPU_SETSIZE; core++) {
        int64_t all = (int64_t)(after->all[core] - before->all[core]);
        int64_t unused = (int64_t)(after->idle[core] - before->idle[core]);

        if (CPU_ISSET(core, cores) && unused * 100 > all * IDLE_PERCENT)
            CPU_SET(core, &idle);
    }
    return idle;
}
