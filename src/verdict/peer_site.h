/* Finds the callers of another rank's line in a strict finding. Monitor or offline. */
#pragma once

#include "snapshot/model/snapshot.h"

/* `line` is where the peer made `call`, as the reporting rank knows it. Returns the peer's own site
   if it has only ever reached that line by one path. Otherwise returns `line`. */
uint64_t mg_peer_site_find(const struct mg_job *job, int32_t peer_world_rank, uint16_t call,
                           uint64_t line);
