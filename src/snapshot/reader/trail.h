/* Copies a record's trail. Monitor or offline. */
#pragma once

#include "snapshot/reader/sites.h"

/* `count` is the trail's from before the rank's communicators and channels were read. Steps are
   numbered by those, so a rank that has made a step since then gets no trail. In a large job, each
   rank keeps only its latest steps. `unlisted` is a send that the trail still lacks, or null. */
void mg_trail_read(struct mg_site_reader *sites, struct mg_rank *rank, const struct mg_trail *trail,
                   uint64_t count, const struct mg_op *unlisted);

/* Whether the snapshot has every step of the rank's first thread. */
bool mg_trail_is_whole(const struct mg_job *job, const struct mg_rank *rank);
