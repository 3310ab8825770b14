/* Turns a record, which may be changing or damaged, into a rank of a snapshot. Monitor or offline.
 */
#pragma once

#include "snapshot/model/snapshot.h"

/* What the monitor has learned of one thread slot by sampling. It applies only if the slot's
   progress is still `progress`. */
struct mg_thread_sample {
    uint64_t progress;
    uint64_t still_ms;
    bool polling;
};

/* Fills what the record holds, `still_ms` included, and adds the locations to the job; the caller
   sets `world_rank`, `host`, `life`, `steady` and `process`. `live_pid` is the process if it still
   exists, whose mappings then make up for modules that the record lacks, and otherwise 0.
   Returns false if the rank moved on during the copy, which then must not be called steady; its
   collective digests and site totals are consistent even so, or left out. */
bool mg_reader_read_rank(struct mg_job *job, struct mg_rank *rank, const struct mg_record *record,
                         const struct mg_thread_sample samples[MG_RECORD_THREADS],
                         int32_t live_pid);
