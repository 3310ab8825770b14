/* Whether a rank has a thread at work outside MPI. Monitor only.

   MPI's own threads, and those of a pool, wait for an event that may never come. A thread that does
   anything else counts as working, also one that sleeps or that the kernel tells nothing about. */
#include "monitor/labour.h"

#include "base/proc.h"
#include "inspect/stacks/syscalls.h"
#include "record/identity.h"

#include <stdlib.h>
#include <string.h>

enum { NOTABLE_TICKS = 4 }; /* a library's timer uses less processor time between two looks */

static bool is_in_call(const struct mg_samples *seen, int32_t tid)
{
    for (uint32_t i = 0; i < seen->thread_count; i++)
        if (seen->threads[i].tid == (uint32_t)tid && mg_motion_in_call(&seen->threads[i]))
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

uint64_t mg_labour_fingerprint(const struct mg_watched_process *process)
{
    struct mg_arena scratch = { 0 };
    struct mg_tasks tasks = mg_task_list(&scratch, process->pid);
    uint64_t hash = 1;

    MG_EACH (task, tasks.all) {
        if (is_in_call(process->seen, task->tid))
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
