/* What makes an item of a record or a snapshot file safe to hand to an analysis: enumerations and
   indices in range, text terminated, and no sum that overflows. Monitor or offline. */
#pragma once

#include "snapshot/model/snapshot.h"

#include <string.h>

/* In a job, and so in a communicator. */
enum { MG_SNAPSHOT_MOST_RANKS = 1 << 24 };

static inline bool mg_check_op(const struct mg_op *op)
{
    return op->kind < MG_OP_KINDS;
}

static inline bool mg_check_rank_count(int32_t count)
{
    return count >= 0 && count <= MG_SNAPSHOT_MOST_RANKS;
}

static inline bool mg_check_run(const struct mg_run *run)
{
    int64_t last = run->first + (int64_t)run->stride * (run->count > 0 ? run->count - 1 : 0);

    return mg_check_rank_count(run->count) && run->first >= -1 &&
           run->first < MG_SNAPSHOT_MOST_RANKS && last >= -1 && last < MG_SNAPSHOT_MOST_RANKS;
}

static inline bool mg_check_runs(struct mg_runs runs, size_t run_count)
{
    return runs.count == 0 || (uint64_t)runs.start + runs.count <= run_count;
}

static inline bool mg_check_comm(const struct mg_comm *comm, size_t run_count)
{
    return comm->id != 0 && comm->kind < MG_COMM_KINDS && mg_check_rank_count(comm->size) &&
           mg_check_rank_count(comm->remote_size) && mg_check_runs(comm->members, run_count) &&
           mg_check_runs(comm->remote_members, run_count) &&
           mg_check_runs(comm->neighbours, run_count) &&
           memchr(comm->name, '\0', sizeof comm->name);
}

static inline bool mg_check_channel(const struct mg_channel *channel)
{
    return channel->kind < MG_CHANNEL_KINDS;
}

static inline bool mg_check_origin(const struct mg_origin *origin)
{
    return origin->resource < MG_RESOURCES;
}
