/* The record: one rank's flight recorder, a file in /dev/shm that the rank keeps current with plain
   stores. Any context.

   The rank takes no pointer from it, and keeps any index within bounds, so a program that scribbles
   here harms only its own diagnosis. A reader copies first and then distrusts every field. The
   layout may change between releases, with MG_RECORD_VERSION; the snapshot is the format that
   lasts. */
#pragma once

#include "record/clue.h"
#include "record/comm.h"
#include "record/death.h"
#include "record/deferral.h"
#include "record/header.h"
#include "record/inquiry.h"
#include "record/memory.h"
#include "record/modules.h"
#include "record/op.h"
#include "record/paths.h"
#include "record/python.h"
#include "record/trail.h"
#include "record/usage.h"

enum {
    MG_RECORD_VERSION = 5,
    MG_RECORD_THREADS = 64,
    MG_RECORD_RING = 32,
    MG_RECORD_POLLS = 4,
    MG_RECORD_COMMS = 384,
    MG_RECORD_DEFERRING_COMMS = 32, /* the first slots */
    MG_RECORD_RUNS = 4096,
    MG_RECORD_SITE_TOTALS = 1024,
    MG_RECORD_CHANNELS = 4096,
    MG_RECORD_REQUESTS = 2048 + 512,
    MG_RECORD_ORIGINS = 512,
};

/* How far the rank has come. */
enum mg_phase {
    MG_PHASE_BEFORE_INIT,
    MG_PHASE_IN_INIT,
    MG_PHASE_RUNNING,
    MG_PHASE_FINALIZE_CALLBACKS, /* in MPI_Finalize, where user code may still communicate */
    MG_PHASE_FINALIZING,         /* past those callbacks: it will start nothing more */
    MG_PHASE_FINALIZED,          /* with sessions, until another is opened */
    MG_PHASES
};

enum mg_thread_level {
    MG_THREAD_SINGLE,
    MG_THREAD_FUNNELED,
    MG_THREAD_SERIALIZED,
    MG_THREAD_MULTIPLE
};

/* What the record does not show. Each weakens a verdict. */
enum mg_gap {
    MG_GAP_THREADS = 1 << 0,  /* a thread found no slot */
    MG_GAP_COMMS = 1 << 1,    /* a live communicator found no slot */
    MG_GAP_EVICTED = 1 << 2,  /* a freed communicator gave up its slot, channels and site totals */
    MG_GAP_REQUESTS = 1 << 3, /* some requests that are pending now found no slot */
    MG_GAP_CHANNELS = 1 << 4, /* some tags share a channel, or a communicator is uncounted */
    MG_GAP_SITE_TOTALS = 1 << 5, /* a collective's line found no slot */
    MG_GAP_CALLS = 1 << 6,       /* calls went by unrecorded: no count can be trusted */
    MG_GAP_DAMAGED = 1 << 7,     /* set by the reader: the record held impossible values */
};

/* `progress` rises at each entry to and exit from a recorded call, after the call's other stores,
   and is odd exactly while the thread is inside one. A Test or Iprobe that misses raises only
   `polls`. A copy is sound if `progress` is the same before and after it. While a user callback
   runs, the thread counts as outside. */
struct mg_thread_record {
    uint64_t progress;
    uint64_t polls;
    uint64_t collectives; /* that have ended; it chooses the next one's place in the ring */
    uint64_t recalled;    /* set by the monitor at a checkpoint: the next call must enter slowly */
    uint32_t tid;         /* 0 marks a free slot */
    uint8_t reserved[28];

    /* The other half of the call in progress, if its `order` is that call's: the receive of a
       Sendrecv, or a leader's MG_OP_OTHER towards the remote leader in MPI_Intercomm_create. */
    struct mg_op second;

    /* Tests (as MG_OP_WAIT_*) and probes that missed. Live if `order` equals `progress`. */
    struct mg_op missed[MG_RECORD_POLLS];

    /* Recent collectives in the first half, so that messages cannot push them out, and other calls
       in the second. Unused entries have kind MG_OP_NONE; `order` sorts the rest, and equals
       `progress` for the call in progress. A call that only posts a message has that message's
       kind, though it waits for no peer. */
    struct mg_op ring[2 * MG_RECORD_RING];
};

/* The place in the ring of a call that is no collective follows from its order. Each collective
   advances `progress` by one full length of the ring when it ends, so that it leaves no gap
   among those calls. */
enum { MG_RECORD_ROUND = 2 * MG_RECORD_RING };

/* The entry of the call that begins after `progress`, which is even. */
static inline struct mg_op *mg_thread_next_entry(struct mg_thread_record *thread, uint64_t progress)
{
    size_t offset = (progress & (MG_RECORD_ROUND - 2)) * (sizeof(struct mg_op) / 2);

    return (struct mg_op *)((char *)&thread->ring[MG_RECORD_RING] + offset);
}

static inline struct mg_op *mg_thread_next_collective(struct mg_thread_record *thread)
{
    return &thread->ring[thread->collectives % MG_RECORD_RING];
}

/* How many calls have ended. Read `progress` first: the count is then never too high. */
static inline uint64_t mg_thread_calls(uint64_t progress, uint64_t collectives)
{
    uint64_t skipped = collectives * (MG_RECORD_ROUND - 2);

    return progress > skipped ? (progress - skipped) / 2 : 0;
}

/* Where the call in progress is in the ring; -1 if there is none. */
static inline int mg_thread_find_call(const struct mg_thread_record *thread)
{
    for (int i = 0; thread->progress % 2 && i < 2 * MG_RECORD_RING; i++)
        if (thread->ring[i].order == thread->progress)
            return i;
    return -1;
}

/* A pending request or an open epoch. An inactive persistent request has kind MG_OP_NONE, as a free
   slot has. */
struct mg_request_record {
    struct mg_op op;
    uint64_t awaited; /* mg_await_token of the latest Wait or Test on it */
    uint64_t posted;  /* rises within its communicator: receives match in this order */
    uint64_t buffer;  /* the address that MPI_Isend or MPI_Irecv was given; otherwise 0 */
};

/* A thread is waiting or polling for a request if this, for its present progress, marks it. */
static inline uint64_t mg_await_token(uint32_t thread_index, uint64_t progress)
{
    return progress << 8 | (thread_index + 1);
}

/* What the back end knows of the rank as a whole. */
struct mg_mpi_state {
    uint32_t phase;         /* enum mg_phase */
    uint32_t thread_level;  /* enum mg_thread_level */
    uint32_t gaps;          /* enum mg_gap */
    uint32_t uses_sessions; /* so MPI_Finalize need not be its last call, or be called at all */
    uint32_t has_tool;      /* some calls pass through another PMPI tool first */

    /* Slots at and past these have never been used. */
    uint32_t threads_used, comms_used, runs_used, site_totals_used;
    uint32_t channels_used, requests_used, origins_used;

    char library[128]; /* the first line of MPI_Get_library_version */
};

struct mg_record {
    struct mg_record_header header;
    _Alignas(64) struct mg_mpi_state mpi;
    _Alignas(64) struct mg_thread_record threads[MG_RECORD_THREADS];
    struct mg_comm comms[MG_RECORD_COMMS];
    struct mg_run runs[MG_RECORD_RUNS];
    _Alignas(64) struct mg_site_total site_totals[MG_RECORD_SITE_TOTALS];
    struct mg_deferral deferrals[MG_RECORD_DEFERRING_COMMS][MG_DEFERRALS];
    _Alignas(64) struct mg_channel channels[MG_RECORD_CHANNELS];
    struct mg_request_record requests[MG_RECORD_REQUESTS];
    struct mg_origin origins[MG_RECORD_ORIGINS];
    struct mg_modules modules;
    _Alignas(64) struct mg_death death;
    _Alignas(64) struct mg_memory memory;
    _Alignas(64) struct mg_usage usage;
    struct mg_inquiry inquiry;
    struct mg_python_lines python;
    struct mg_clue clues[MG_CLUE_KINDS];
    struct mg_paths paths;
    struct mg_trail trail;
};

/* 0 for a thread that has no slot. */
static inline uint64_t mg_record_progress_of(const struct mg_record *record, uint32_t tid)
{
    for (uint32_t i = 0; i < record->mpi.threads_used && i < MG_RECORD_THREADS; i++)
        if (record->threads[i].tid == tid)
            return record->threads[i].progress;
    return 0;
}

/* Says in the clue which thread it is about, and how far that thread has come. */
static inline void mg_record_date_clue(const struct mg_record *record, struct mg_clue *clue,
                                       uint32_t tid)
{
    clue->tid = tid;
    clue->progress = mg_record_progress_of(record, tid);
}
