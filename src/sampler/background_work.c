/* Tells whether a rank has a thread at work outside MPI. Monitor only.

   A thread is idle if it waits for an event, as MPI's helper threads and those of a pool do. Any
   other thread counts as working, even if it sleeps or the kernel gives no information on it. */
#include "sampler/background_work.h"

#include "base/proc.h"
#include "inspect/stacks/syscalls.h"
#include "record/identity.h"

#include <stdlib.h>
#include <string.h>

enum { NOTABLE_TICKS = 4 }; /* a library's timer uses less processor time between two looks */

static bool is_in_call(const struct mg_samples *samples, int32_t tid)
{
    for (uint32_t i = 0; i < samples->thread_count; i++)
        if (samples->threads[i].tid == (uint32_t)tid && mg_motion_in_call(&samples->threads[i]))
            return true;
    return false;
}

static uint64_t written_bytes(const struct mg_task *task)
{
    static const char label[] = "wchar:";
    char text[256];

    mg_proc_read(text, sizeof text, "/proc/%d/task/%d/io", task->pid, task->tid);
    const char *field = strstr(text, label);
    return field ? strtoull(field + strlen(label), NULL, 10) : 0;
}

uint64_t mg_background_work_hash(const struct mg_watched_process *process)
{
    struct mg_arena scratch = { 0 };
    struct mg_tasks tasks = mg_task_list(&scratch, process->pid);
    uint64_t hash = 1;

    MG_EACH (task, tasks.all) {
        if (is_in_call(process->samples, task->tid))
            continue;
        hash = mg_hash_extend(hash, mg_syscalls_is_idle(task) ? (uint64_t)task->tid
                                                              : mg_identity_token());
        hash = mg_hash_extend(hash, written_bytes(task));
        struct mg_proc_stat stat;
        if (mg_proc_stat(task->pid, task->tid, &stat))
            hash = mg_hash_extend(hash, stat.cpu_ticks / NOTABLE_TICKS);
    }
    mg_arena_free(&scratch);
    return hash;
}

static bool wants_census(const struct mg_rank *rank)
{
    if (rank->life != MG_LIFE_ALIVE || rank->thread_level != MG_THREAD_MULTIPLE)
        return false;
    MG_EACH (thread, rank->threads)
        if (thread->activity == MG_ACTIVITY_IN_CALL)
            return true;
    return false;
}

/* A thread may have made its call after the snapshot, and ended before the census. */
static bool has_moved(const struct mg_watched_process *process)
{
    const struct mg_record *record = process->record;
    uint32_t used = __atomic_load_n(&record->mpi.threads_used, __ATOMIC_ACQUIRE);

    for (uint32_t i = 0; i < used && i < MG_RECORD_THREADS; i++)
        if (__atomic_load_n(&record->threads[i].progress, __ATOMIC_ACQUIRE) !=
            process->samples->threads[i].progress)
            return true;
    return false;
}

void mg_background_work_census(struct mg_watch *watch, struct mg_job *job,
                               struct mg_inspector *inspector)
{
    MG_EACH_RANK (process, watch) {
        const struct mg_rank *found = mg_job_rank(job, process->world_rank);
        if (!found || found->process.pid != process->pid || !wants_census(found))
            continue;

        struct mg_rank *rank = &job->ranks.items[found - job->ranks.items];
        mg_inspect_census(inspector, job, rank);

        rank->steady &= !has_moved(process);
    }
}

void mg_background_work_clues(struct mg_watch *watch, struct mg_job *job,
                              struct mg_inspector *inspector)
{
    int64_t *errno_offsets = MG_NEW(&job->arena, int64_t, job->ranks.count);

    MG_EACH_RANK (process, watch) {
        const struct mg_rank *rank = mg_job_rank(job, process->world_rank);
        if (rank)
            errno_offsets[rank - job->ranks.items] = process->record->header.errno_offset;
    }
    mg_inspect_clues(inspector, job, errno_offsets);
}
