/* The section of a rank's channels, which ranks share in memory where they can. Monitor or offline.

   Channels are the largest part of a rank that exchanges halos. In a regular grid most ranks have
   the same ones, if each peer is given as its distance from the rank. A loaded job keeps them so,
   and a file has the peers themselves. */
#pragma once

#include "snapshot/file/load.h"

/* Adds to each peer. The sum wraps around, so that any value can be shifted back. */
void mg_channels_shift(struct mg_channel *channels, size_t count, int32_t distance);

/* `owner` is a struct mg_rank. */
void mg_channels_write(struct mg_section_writer *writer, unsigned tag, const void *owner);
void mg_channels_load(struct mg_loading *loading, void *owner);
