/* Decides whether a rank that exits before MPI_Init has failed. Monitor or offline. */
#pragma once

#include "sampler/watch.h"

static inline bool mg_leavers_include(const struct mg_watched_process *process)
{
    return process->lineage.leaver_parent_pid != 0;
}

/* Makes each such process `confirmed`, `undecided` or `retired`. */
void mg_leavers_review(struct mg_watch *watch);

/* Whether the process should not exit yet. */
bool mg_leavers_hold(const struct mg_watched_process *process);
