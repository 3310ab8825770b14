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

/* Returns false at the end. A walk that stops before then needs mg_siblings_end. */
bool mg_siblings_next(struct mg_siblings *walk);
void mg_siblings_end(struct mg_siblings *walk);
