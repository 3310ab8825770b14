/* One analysis's view of a job: the snapshot, how far each rank's record can be trusted, and the
   indexes that other files build on first use. Monitor or offline. */
#pragma once

#include "snapshot/model/idmap.h"
#include "snapshot/model/snapshot.h"

/* Set `job` and `as_last_seen`, leave the rest zero, and free the arena when done. */
struct mg_analysis {
    const struct mg_job *job;
    bool as_last_seen;
    struct mg_arena arena;

    bool comms_indexed;
    struct mg_idmap comm_index;
    MG_LIST(struct mg_job_comm *) comms;
    struct mg_job_comm *latest_comm; /* the next look-up is usually the same */
    uint64_t latest_comm_id;
    struct mg_traffic *traffic;
    struct mg_epochs *epochs;
    struct mg_numbering *numbering;
};

static inline uint32_t mg_analysis_index(const struct mg_analysis *analysis,
                                         const struct mg_rank *rank)
{
    return (uint32_t)(rank - analysis->job->ranks.items);
}

/* mg_job_rank, without touching the rank: in a large job that is a cache miss. */
static inline const struct mg_rank *mg_analysis_rank(const struct mg_analysis *analysis,
                                                     int32_t world_rank)
{
    const struct mg_job *job = analysis->job;

    if (job->ranks.count != (size_t)job->world_size)
        return mg_job_rank(job, world_rank);
    return world_rank >= 0 && world_rank < job->world_size ? &job->ranks.items[world_rank] : NULL;
}

/* Neither stopped nor dead. */
bool mg_analysis_is_running(const struct mg_analysis *analysis, const struct mg_rank *rank);

/* The rank runs, makes no progress, and has a complete record. Only such ranks count in a proof. */
bool mg_analysis_is_steady(const struct mg_analysis *analysis, const struct mg_rank *rank);

/* The thread is blocked in MPI or polling, and its rank runs. */
bool mg_analysis_is_waiting(const struct mg_analysis *analysis, const struct mg_rank *rank,
                            const struct mg_thread *thread);

/* Some thread of the rank is inside MPI, where the library makes progress for all of them. */
bool mg_analysis_is_in_mpi(const struct mg_analysis *analysis, const struct mg_rank *rank);

/* Its sequence numbers and message counts are complete. */
bool mg_analysis_is_counted(const struct mg_rank *rank);

/* The record was not changing while it was copied, so its lists agree with each other. */
bool mg_analysis_is_settled(const struct mg_rank *rank);

/* The rank will never start another operation. */
bool mg_analysis_has_finished(const struct mg_rank *rank);

/* How many of its threads have called MPI. */
size_t mg_analysis_mpi_threads(const struct mg_rank *rank);

/* One thread may call MPI while another is blocked in it. */
bool mg_analysis_is_concurrent(const struct mg_rank *rank);

/* The thread is in a call that lasts until its operation is complete, unlike MPI_Isend. */
bool mg_analysis_blocks_on_call(const struct mg_thread *thread);
