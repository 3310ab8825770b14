/* The state of one copy of a record, and the steps that its parts share. For this folder only. */
#pragma once

#include "record/layout.h"
#include "snapshot/reader/sites.h"

#include <string.h>

struct reading {
    struct mg_job *job;
    struct mg_rank *rank;
    const struct mg_record *record;
    struct mg_address_map map;
    struct mg_site_reader sites;
    struct mg_mpi_state mpi_as_found, mpi; /* the second with its counts brought into range */

    uint64_t progress[MG_RECORD_THREADS];    /* by slot, from before the slot was copied */
    int32_t thread_index[MG_RECORD_THREADS]; /* by slot; -1 for a free one */
    bool is_unlisted[MG_RECORD_THREADS];     /* by thread, of its call in progress */
    uint64_t inner_address;                  /* the frame before, in a stack being located */

    bool impossible; /* saw a value that no rank writes */
    bool torn;       /* found a communicator in mid-update */
};

static inline uint64_t load(const uint64_t *shared)
{
    return __atomic_load_n(shared, __ATOMIC_ACQUIRE);
}

/* The fence keeps later loads behind the copy, and the compiler from reading the source again. */
static inline void copy(void *to, const void *shared, size_t bytes)
{
    memcpy(to, shared, bytes);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
}

static inline bool possible(struct reading *reading, bool holds)
{
    reading->impossible |= !holds;
    return holds;
}

static inline uint64_t locate_site(struct reading *reading, uint64_t site, uint16_t call)
{
    return mg_sites_read(&reading->sites, site, call);
}

/* Appends the rank's communicators, with their runs and site totals. */
void mg_reading_take_comms(struct reading *reading);

void mg_reading_forget_digest(struct mg_comm *comm);
