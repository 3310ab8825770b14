/* How far a rank's record can be believed. Monitor or offline. */
#include "hang_detect/analysis.h"

#include "calls/calls.h"

/* A dead rank counts as steady if it had stood still this long when it died. */
enum { LAST_SEEN_STEADY_MS = 1000 };

bool mg_analysis_is_running(const struct mg_analysis *analysis, const struct mg_rank *rank)
{
    return rank->life == MG_LIFE_ALIVE || (rank->life == MG_LIFE_GONE && analysis->as_last_seen);
}

bool mg_analysis_is_counted(const struct mg_rank *rank)
{
    return !(rank->gaps & (MG_GAP_CALLS | MG_GAP_DAMAGED));
}

bool mg_analysis_is_steady(const struct mg_analysis *analysis, const struct mg_rank *rank)
{
    if (!mg_analysis_is_running(analysis, rank) || !mg_analysis_is_counted(rank) ||
        (rank->gaps & MG_GAP_THREADS))
        return false;
    return rank->life == MG_LIFE_GONE ? rank->still_ms >= LAST_SEEN_STEADY_MS : rank->steady;
}

bool mg_analysis_is_settled(const struct mg_rank *rank)
{
    return rank->steady || rank->life == MG_LIFE_GONE || mg_analysis_has_finished(rank);
}

bool mg_analysis_is_waiting(const struct mg_analysis *analysis, const struct mg_rank *rank,
                            const struct mg_thread *thread)
{
    return thread->activity != MG_ACTIVITY_OUTSIDE && mg_analysis_is_running(analysis, rank);
}

bool mg_analysis_is_in_mpi(const struct mg_analysis *analysis, const struct mg_rank *rank)
{
    MG_EACH (thread, rank->threads)
        if (mg_analysis_is_waiting(analysis, rank, thread))
            return true;
    return false;
}

bool mg_analysis_has_finished(const struct mg_rank *rank)
{
    if (rank->uses_sessions || rank->phase < MG_PHASE_FINALIZING)
        return false;
    if (rank->phase == MG_PHASE_FINALIZED)
        return true;

    /* Outside that call the rank is running an attribute callback, which may still communicate.
       Those of MPI_COMM_WORLD run late, after those of MPI_COMM_SELF. */
    MG_EACH (thread, rank->threads)
        if (thread->activity == MG_ACTIVITY_IN_CALL && thread->call.kind == MG_OP_FINALIZE)
            return true;
    return false;
}

size_t mg_analysis_mpi_threads(const struct mg_rank *rank)
{
    size_t count = 0;

    MG_EACH (thread, rank->threads)
        count += thread->progress > 0 || thread->activity != MG_ACTIVITY_OUTSIDE;
    return count;
}

bool mg_analysis_is_concurrent(const struct mg_rank *rank)
{
    if (rank->thread_level == MG_THREAD_MULTIPLE || (rank->gaps & MG_GAP_THREADS))
        return true;
    if (rank->threads.count < 2)
        return false;

    /* Some programs call MPI from more threads than their thread level allows, and it often
       works. */
    if (rank->thread_level < MG_THREAD_SERIALIZED)
        return mg_analysis_mpi_threads(rank) > 1;
    size_t inside = 0;
    MG_EACH (thread, rank->threads)
        inside += thread->activity != MG_ACTIVITY_OUTSIDE;
    return inside > 1;
}

bool mg_analysis_blocks_on_call(const struct mg_thread *thread)
{
    unsigned call = thread->call.call;

    if (thread->activity != MG_ACTIVITY_IN_CALL || mg_call_never_waits(call))
        return false;
    if (call & MG_FORM_PERSISTENT)
        return mg_op_is_collective(thread->call.kind) && thread->call.kind != MG_OP_COLL_NEIGHBOURS;
    return true;
}
