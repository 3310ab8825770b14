/* Converts the objects of a snapshot (job, host, rank, thread, location and source) to their stored
   structs and back. Their texts and lists are sections of their own. Monitor or offline. */
#include "snapshot/file/sections.h"

#include "base/options.h"

/* Each list pairs the fields of a stored struct with those of the object in memory. */
/* clang-format off */
#define JOB_FIELDS(FIELD)                                   \
    FIELD(timeout_ms, timeout_ms)                           \
    FIELD(world_size, world_size)                           \
    FIELD(check, check)

#define HOST_FIELDS(FIELD)                                  \
    FIELD(taken_at_ms, taken_at_ms)                         \
    FIELD(oom_kills, oom_kills)                             \
    FIELD(cgroup_limit_bytes, cgroup_limit_bytes)           \
    FIELD(ending_signal, ending_signal)                     \
    FIELD(silent, silent)                                   \
    FIELD(recovered, recovered)

#define RANK_FIELDS(FIELD)                                  \
    FIELD(still_ms, still_ms)                               \
    FIELD(gone_at_ms, process.gone_at_ms)                   \
    FIELD(calls_per_s, process.calls_per_s)                 \
    FIELD(address_limit_bytes, process.address_limit_bytes) \
    FIELD(data_limit_bytes, process.data_limit_bytes)       \
    FIELD(stack_limit_bytes, process.stack_limit_bytes)     \
    FIELD(world_rank, world_rank)                           \
    FIELD(host, host)                                       \
    FIELD(pid, process.pid)                                 \
    FIELD(wait_status, process.wait_status)                 \
    FIELD(gaps, gaps)                                       \
    FIELD(thread_count, threads.count)                      \
    FIELD(life, life)                                       \
    FIELD(phase, phase)                                     \
    FIELD(thread_level, thread_level)                       \
    FIELD(steady, steady)                                   \
    FIELD(uses_sessions, uses_sessions)

#define THREAD_FIELDS(FIELD)                                \
    FIELD(call, call)                                       \
    FIELD(second, second)                                   \
    FIELD(progress, progress)                               \
    FIELD(still_ms, still_ms)                               \
    FIELD(tid, tid)                                         \
    FIELD(activity, activity)                               \
    FIELD(sched, sched)                                     \
    FIELD(hold, hold)

#define LOCATION_FIELDS(FIELD)                              \
    FIELD(id, id)                                           \
    FIELD(offset, offset)                                   \
    FIELD(file_stamp, file_stamp)                           \
    FIELD(callee, callee)                                   \
    FIELD(inner_distance, inner_distance)                   \
    FIELD(owner, owner)

#define SOURCE_FIELDS(FIELD) FIELD(line, line)
/* clang-format on */

/* These complete an object whose fields have been loaded, and return whether it is possible. */

static bool complete_job(const struct mg_job *job)
{
    return mg_check_rank_count(job->world_size) && job->check <= MG_CHECK_OFF;
}

static bool complete_host(struct mg_host *host)
{
    host->name = "";
    return true;
}

static bool complete_rank(struct mg_rank *rank)
{
    /* The threads are announced here, and follow as sections of their own. */
    rank->threads.capacity = rank->threads.count;
    rank->threads.count = 0;
    return rank->world_rank >= 0 && rank->life < MG_LIVES && rank->phase < MG_PHASES &&
           rank->thread_level <= MG_THREAD_MULTIPLE &&
           rank->threads.capacity <= MG_SNAPSHOT_MOST_ITEMS;
}

static bool complete_thread(struct mg_thread *thread)
{
    /* Unless a section of recent calls follows, this call is the only recent one. */
    thread->recent.items = &thread->call;
    thread->recent.count = thread->call.kind != MG_OP_NONE;
    return thread->activity < MG_ACTIVITIES && thread->sched < MG_SCHEDS &&
           thread->hold < MG_HOLDS && mg_check_op(&thread->call) && mg_check_op(&thread->second);
}

#define STORE_FIELD(stored, field) .stored = from->field,
#define LOAD_FIELD(stored, field) to->field = from->stored;

/* Defines mg_<name>_codec. `is_possible` is an expression of `to`, the loaded object. */
#define CODEC(name, FIELDS, is_possible)                                                           \
    static void store_##name(const void *object, union mg_stored_object *stored)                   \
    {                                                                                              \
        const struct mg_##name *from = object;                                                     \
        stored->name = (struct mg_stored_##name){ FIELDS(STORE_FIELD) };                           \
    }                                                                                              \
    static bool load_##name(void *object, const union mg_stored_object *stored)                    \
    {                                                                                              \
        const struct mg_stored_##name *from = &stored->name;                                       \
        struct mg_##name *to = object;                                                             \
        FIELDS(LOAD_FIELD)                                                                         \
        return is_possible;                                                                        \
    }                                                                                              \
    const struct mg_object_codec mg_##name##_codec = { sizeof(struct mg_stored_##name),            \
                                                       store_##name, load_##name }

CODEC(job, JOB_FIELDS, complete_job(to));
CODEC(host, HOST_FIELDS, complete_host(to));
CODEC(rank, RANK_FIELDS, complete_rank(to));
CODEC(thread, THREAD_FIELDS, complete_thread(to));
CODEC(location, LOCATION_FIELDS, to->owner < MG_OWNERS);
CODEC(source, SOURCE_FIELDS, true);
