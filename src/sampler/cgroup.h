/* Memory limits, out-of-memory kills, throttling and freezing, from cgroups v1 or v2. Monitor or
 * offline. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

enum mg_hierarchy {
    MG_CGROUP_UNIFIED,
    MG_CGROUP_MEMORY,
    MG_CGROUP_FREEZER,
    MG_CGROUP_CPU,
    MG_CGROUP_HIERARCHIES
};

struct mg_cgroup_mount {
    const char *point; /* null if it is not mounted */
    const char *root;  /* the group that appears there */
};

/* A file that counts out-of-memory kills. */
struct mg_cgroup_counter {
    const char *path;
    uint64_t first, latest;
};

/* All zero is ready for use. */
struct mg_cgroups {
    struct mg_arena arena;
    const char *proc; /* where /proc is; null for the usual place */
    bool mounts_known;
    struct mg_cgroup_mount mounts[MG_CGROUP_HIERARCHIES];
    MG_LIST(struct mg_cgroup_counter) counters;
    uint64_t limit_bytes; /* the tightest above any rank; 0: none */
};

/* Starts counting kills in the process's group, unless another rank has the same. */
void mg_cgroups_add(struct mg_cgroups *cgroups, int32_t pid);

/* How many processes the OOM killer has killed in those groups since they were added. */
uint64_t mg_cgroups_oom_kills(struct mg_cgroups *cgroups);

/* For how long a processor quota has held up the process's group, or a group above it. */
uint64_t mg_cgroups_throttled_ms(struct mg_cgroups *cgroups, int32_t pid);

bool mg_cgroups_is_frozen(struct mg_cgroups *cgroups, int32_t pid);

/* Under v1, SIGKILL does not end a frozen process. This moves it to the caller's group, where it
   can die. */
void mg_cgroups_let_die(struct mg_cgroups *cgroups, int32_t pid);
