/* Finds out afterwards that the kernel killed a whole cgroup, and so the monitor too, for lack of
   memory. That is what memory.oom.group asks for. Monitor, and offline on the same host. */
#pragma once

#include "sampler/cgroup.h"

/* What the monitor leaves for that. Plain data. */
struct mg_group_kill {
    uint32_t is_known, is_possible;
    uint64_t group_kills, host_kills; /* when the job began */
    char counter[512];                /* the path of the group's memory.events */
};

/* Does its work once, as soon as a rank's group is known. */
void mg_group_kill_prepare(struct mg_group_kill *kill, const struct mg_cgroups *cgroups);

/* The kills since then. A scheduler removes the group when the job ends. Then the host's own count
   serves, but only if the job `was_large`: close to its limit when it was last seen. */
uint64_t mg_group_kill_count(const struct mg_group_kill *kill, bool was_large);
