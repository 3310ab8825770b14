/* The processes that one launcher has started on this host. Any context. */
#pragma once

#include "base/listing.h"
#include "base/proc.h"

/* Goes through the living children of a process. Set `parent_pid` and leave the rest zero. */
struct mg_siblings {
    int32_t parent_pid;
    int32_t pid;              /* the present one */
    struct mg_proc_stat stat; /* its state */

    struct mg_listing listing;
};

/* Returns false at the end. Every walk must go that far. */
bool mg_siblings_next(struct mg_siblings *walk);

/* A child other than the caller that is using a processor or a disk, or 0. `likely_pid` is tried
   first, unless it is 0. */
int32_t mg_siblings_find_busy(int32_t parent_pid, int32_t likely_pid);
