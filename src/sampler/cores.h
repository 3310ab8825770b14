/* Finds ranks that are bound to fewer cores than there are ranks, while other cores are idle.
   Monitor. "Core" here is what the kernel calls a CPU. */
#pragma once

#include "base/rankset.h"

#include <sched.h>

struct mg_binding {
    int32_t world_rank;
    cpu_set_t cores;
};

struct mg_crowd {
    struct mg_rankset ranks; /* empty if there is no crowd */
    cpu_set_t cores;
};

/* All groups of ranks that are confined to one rank's cores and outnumber them. */
struct mg_crowd mg_cores_find_crowd(struct mg_arena *arena, const struct mg_binding *bindings,
                                    size_t count);

/* Ticks since boot, by core. */
struct mg_core_times {
    uint64_t idle[CPU_SETSIZE], all[CPU_SETSIZE];
};

/* From a file in the format of /proc/stat. What it lacks stays as it was. */
void mg_cores_read_times(struct mg_core_times *times, const char *path);

/* Those of `cores` that were idle for most of the time between two readings. */
cpu_set_t mg_cores_idle(const cpu_set_t *cores, const struct mg_core_times *before,
                        const struct mg_core_times *after);
