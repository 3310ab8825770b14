/* Converts the objects of a snapshot (job, host, rank, thread, location and source) to their stored
   structs and back. Their texts and lists are sections of their own. Monitor or offline. */
#include "snapshot/file/sections.h"

#include "base/options.h"

static void store_job(const void *object, union mg_stored_object *stored)
{
    const struct mg_job *job = object;

    stored->job = (struct mg_stored_job){ job->timeout_ms, job->world_size, job->check };
}

static bool load_job(void *object, const union mg_stored_object *stored)
{
    struct mg_job *job = object;

    job->timeout_ms = stored->job.timeout_ms;
    job->world_size = stored->job.world_size;
    job->check = stored->job.check;
    return mg_check_rank_count(job->world_size) && job->check <= MG_CHECK_OFF;
}

static void store_host(const void *object, union mg_stored_object *stored)
{
    const struct mg_host *host = object;

    stored->host = (struct mg_stored_host){ .taken_at_ms = host->taken_at_ms,
                                            .oom_kills = host->oom_kills,
                                            .cgroup_limit_bytes = host->cgroup_limit_bytes,
                                            .ending_signal = host->ending_signal,
                                            .silent = host->silent,
                                            .recovered = host->recovered };
}

static bool load_host(void *object, const union mg_stored_object *stored)
{
    const struct mg_stored_host *host = &stored->host;

    *(struct mg_host *)object = (struct mg_host){ .name = "",
                                                  .silent = host->silent,
                                                  .recovered = host->recovered,
                                                  .ending_signal = host->ending_signal,
                                                  .taken_at_ms = host->taken_at_ms,
                                                  .oom_kills = host->oom_kills,
                                                  .cgroup_limit_bytes = host->cgroup_limit_bytes };
    return true;
}

static void store_rank(const void *object, union mg_stored_object *stored)
{
    const struct mg_rank *rank = object;
    const struct mg_process *process = &rank->process;

    stored->rank = (struct mg_stored_rank){ .still_ms = rank->still_ms,
                                            .gone_at_ms = process->gone_at_ms,
                                            .calls_per_s = process->calls_per_s,
                                            .address_limit_bytes = process->address_limit_bytes,
                                            .data_limit_bytes = process->data_limit_bytes,
                                            .stack_limit_bytes = process->stack_limit_bytes,
                                            .world_rank = rank->world_rank,
                                            .host = rank->host,
                                            .pid = process->pid,
                                            .wait_status = process->wait_status,
                                            .gaps = rank->gaps,
                                            .thread_count = (uint32_t)rank->threads.count,
                                            .life = (uint8_t)rank->life,
                                            .phase = (uint8_t)rank->phase,
                                            .thread_level = (uint8_t)rank->thread_level,
                                            .steady = rank->steady,
                                            .uses_sessions = rank->uses_sessions };
}

static bool load_rank(void *object, const union mg_stored_object *stored)
{
    const struct mg_stored_rank *from = &stored->rank;
    struct mg_rank *rank = object;

    rank->world_rank = from->world_rank;
    rank->host = from->host;
    rank->life = from->life;
    rank->steady = from->steady;
    rank->still_ms = from->still_ms;
    rank->phase = from->phase;
    rank->thread_level = from->thread_level;
    rank->gaps = from->gaps;
    rank->uses_sessions = from->uses_sessions;
    rank->threads.capacity = from->thread_count;
    rank->process = (struct mg_process){ .pid = from->pid,
                                         .wait_status = from->wait_status,
                                         .gone_at_ms = from->gone_at_ms,
                                         .calls_per_s = from->calls_per_s,
                                         .address_limit_bytes = from->address_limit_bytes,
                                         .data_limit_bytes = from->data_limit_bytes,
                                         .stack_limit_bytes = from->stack_limit_bytes };
    return from->world_rank >= 0 && from->life < MG_LIVES && from->phase < MG_PHASES &&
           from->thread_level <= MG_THREAD_MULTIPLE && from->thread_count <= MG_SNAPSHOT_MOST_ITEMS;
}

static void store_thread(const void *object, union mg_stored_object *stored)
{
    const struct mg_thread *thread = object;

    stored->thread = (struct mg_stored_thread){ .call = thread->call,
                                                .second = thread->second,
                                                .progress = thread->progress,
                                                .still_ms = thread->still_ms,
                                                .tid = thread->tid,
                                                .activity = (uint8_t)thread->activity,
                                                .sched = (uint8_t)thread->sched };
}

static bool load_thread(void *object, const union mg_stored_object *stored)
{
    const struct mg_stored_thread *from = &stored->thread;
    struct mg_thread *thread = object;

    thread->tid = from->tid;
    thread->activity = from->activity;
    thread->progress = from->progress;
    thread->still_ms = from->still_ms;
    thread->call = from->call;
    thread->second = from->second;
    thread->sched = from->sched;

    /* Unless a section of recent calls follows, this call is the only recent one. */
    thread->recent.items = &thread->call;
    thread->recent.count = thread->call.kind != MG_OP_NONE;
    return from->activity < MG_ACTIVITIES && from->sched < MG_SCHEDS && mg_check_op(&from->call) &&
           mg_check_op(&from->second);
}

static void store_location(const void *object, union mg_stored_object *stored)
{
    const struct mg_location *location = object;

    stored->location = (struct mg_stored_location){ .id = location->id,
                                                    .offset = location->offset,
                                                    .file_stamp = location->file_stamp,
                                                    .callee = location->callee,
                                                    .owner = (uint8_t)location->owner };
}

static bool load_location(void *object, const union mg_stored_object *stored)
{
    const struct mg_stored_location *from = &stored->location;

    *(struct mg_location *)object = (struct mg_location){ .id = from->id,
                                                          .file_stamp = from->file_stamp,
                                                          .offset = from->offset,
                                                          .callee = from->callee,
                                                          .owner = from->owner };
    return from->owner < MG_OWNERS;
}

static void store_source(const void *object, union mg_stored_object *stored)
{
    stored->source.line = ((const struct mg_source *)object)->line;
}

static bool load_source(void *object, const union mg_stored_object *stored)
{
    ((struct mg_source *)object)->line = stored->source.line;
    return true;
}

#define CODEC(name)                                                                                \
    const struct mg_object_codec mg_##name##_codec = { sizeof(struct mg_stored_##name),            \
                                                       store_##name, load_##name }
CODEC(job);
CODEC(host);
CODEC(rank);
CODEC(thread);
CODEC(location);
CODEC(source);
