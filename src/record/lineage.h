/* Where a process stands among those that have one rank's variables. Runs in the rank, and is
   async-signal-safe. */
#pragma once

#include "record/header.h"

/* The proxy of Hydra that this process descends from, or 0. */
int32_t mg_lineage_find_proxy(void);

/* Looks at the ancestors below `proxy_pid` that were started with this process's values of both
   variables. */
struct mg_lineage mg_lineage_find(const char *rank_variable, const char *job_variable,
                                  int32_t proxy_pid);

/* Whether the parent is guarded and runs the same program, as that of a pool's workers does. */
bool mg_lineage_is_worker(void);
