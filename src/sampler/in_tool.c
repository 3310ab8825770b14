/* Finds the threads that are stuck inside another PMPI tool. Monitor or offline.

   A tool returns straight to the program, so the record cannot say whether a thread is in one. Only
   its stack can. That is taken, without stopping the thread, once in each timeout for which it has
   been outside the recorded calls. */
#include "sampler/in_tool.h"

#include "calls/calls.h"

enum { INSPECTION_MS = 5000 };

/* The outermost function with an MPI call's name, or 0. */
static uint16_t find_call(const struct mg_job *job, const struct mg_thread *thread)
{
    uint16_t call = 0;

    if (thread->doing && strcmp(thread->doing, MG_DOING_ESTIMATED) == 0)
        return 0;
    MG_EACH (frame, thread->stack.frames) {
        const struct mg_location *location = mg_locations_find(&job->locations, *frame);
        const char *function = location && location->sources.count
                                   ? location->sources.items[location->sources.count - 1].function
                                   : NULL;
        if (function && strncmp(function, "MPI_", strlen("MPI_")) == 0)
            call = (uint16_t)mg_call_find(function + strlen("MPI_"),
                                          strlen(function + strlen("MPI_")));
    }
    return call;
}

static void look(struct mg_inspector *inspector, int32_t pid, struct mg_motion *motion)
{
    struct mg_job seen = { .world_size = 1 };
    struct mg_rank *rank = MG_PUSH(&seen.arena, seen.ranks);

    rank->process.pid = pid;
    mg_inspect_rank(inspector, &seen, rank);
    mg_inspect_symbols(inspector, &seen);
    motion->tool_call = 0;
    MG_EACH (thread, rank->threads)
        if (thread->tid == motion->tid)
            motion->tool_call = find_call(&seen, thread);
    mg_arena_free(&seen.arena);
}

static void show(struct mg_rank *rank, const struct mg_motion *motion)
{
    MG_EACH (thread, rank->threads) {
        if (thread->tid != motion->tid || thread->progress != motion->progress)
            continue;
        thread->activity = MG_ACTIVITY_IN_CALL;
        thread->call = (struct mg_op){ .order = thread->progress,
                                       .peer = MG_PEER_NONE,
                                       .call = motion->tool_call,
                                       .kind = MG_OP_OTHER };
    }
}

static bool is_due(const struct mg_watch *watch, struct mg_motion *motion)
{
    const struct mg_job_info *job_info = watch->job_info;
    uint64_t since_ms = motion->tool_sought_ms ? motion->tool_sought_ms : motion->since_ms;

    if (watch->passive || job_info->clock_ms - since_ms < job_info->timeout_ms)
        return false;
    motion->tool_sought_ms = job_info->clock_ms;
    return true;
}

void mg_in_tool_review(struct mg_watch *watch, struct mg_job *job)
{
    struct mg_inspector *inspector = NULL;

    MG_EACH_RANK (process, watch) {
        struct mg_rank *rank = process->record->mpi.has_tool
                                   ? (struct mg_rank *)mg_job_rank(job, process->world_rank)
                                   : NULL;
        for (uint32_t i = 0; rank && i < process->samples->thread_count; i++) {
            struct mg_motion *motion = &process->samples->threads[i];
            if (!motion->tid || mg_motion_in_call(motion) || motion->polling)
                continue;
            if (rank->life == MG_LIFE_ALIVE && is_due(watch, motion)) {
                if (!inspector) {
                    inspector = mg_inspect_open(NULL);
                    mg_inspect_set_deadline(inspector, INSPECTION_MS);
                }
                look(inspector, process->pid, motion);
            }
            if (motion->tool_call)
                show(rank, motion);
        }
    }
    if (inspector)
        mg_inspect_close(inspector);
}
