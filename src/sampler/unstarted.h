/* Finds the ranks that keep the others waiting in MPI_Init. Monitor only. */
#pragma once

#include "snapshot/model/snapshot.h"

/* A rank has no record before MPI_Init. If ranks of this host have been waiting there, this adds
   the missing ones to the host's snapshot, from what /proc shows of the launcher's children.
   `host_size` is how many ranks the launcher put here, or -1. */
void mg_unstarted_add(struct mg_job *job, int32_t host_size);
