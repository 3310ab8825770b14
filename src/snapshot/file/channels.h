/* Lets the ranks of a loaded job share equal lists of channels. Monitor or offline.

   Channels are the largest part of a rank that exchanges halos. In a regular grid most ranks have
   the same ones, once peers are counted from the rank itself. */
#ifndef MG_SNAPSHOT_FILE_CHANNELS_H
#define MG_SNAPSHOT_FILE_CHANNELS_H

#include "snapshot/model/snapshot.h"

/* Adds to each peer, and wraps round, so that any value can be shifted back. */
void mg_channels_shift(struct mg_channel *channels, size_t count, int32_t distance);

/* A copy in the job's arena, which other ranks may have too. `count` is not 0. */
struct mg_channel *mg_channels_keep(struct mg_job *job, int32_t world_size,
                                    const struct mg_channel *channels, size_t count);

#endif
