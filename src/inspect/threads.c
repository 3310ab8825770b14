/* Looks at each thread of a process, as gently as will do. The inspector's child.

   A blocked thread is unwound while it sleeps. It is halted only if that fell short and its system
   call will not notice; a thread in an uninterruptible sleep never is. A running one must be. */
#include "inspect/threads.h"

#include "inspect/python.h"
#include "inspect/syscalls.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_THREADS = 1024, RESTING_ATTEMPTS = 3 };

struct inspection {
    struct mg_job *job;
    struct mg_target target;
    struct mg_python python;
    const char *remark;
    bool lost_a_thread;

    /* Of the thread at hand. */
    struct mg_task task;
    struct mg_native_stack native;
    struct mg_python_stack interpreted;
};

static bool is_stopped(const struct mg_task *task)
{
    return task->state == 'T' || task->state == 't';
}

static void read_interpreted(struct inspection *inspection)
{
    mg_python_read_stack(&inspection->python, inspection->job, inspection->task.tid,
                         &inspection->interpreted);
}

static void forget_stack(struct inspection *inspection)
{
    inspection->native.count = 0;
    inspection->native.whole = false;
    inspection->interpreted.count = 0;
    mg_peek_forget(&inspection->target.peek);
}

static bool may_halt(struct inspection *inspection)
{
    const struct mg_task *task = &inspection->task;

    if (inspection->lost_a_thread || task->traced)
        return false;
    return task->state == 'R' || task->state == 'T' ||
           (task->state == 'S' && mg_syscalls_bears_halt(&inspection->job->arena, task));
}

static void unwind_halted(struct inspection *inspection)
{
    struct mg_halt halt;
    enum mg_halt_result result = mg_halt_begin(&halt, &inspection->task);

    if (result == MG_HALT_DONE) {
        forget_stack(inspection);
        mg_unwind(&inspection->target, &halt.registers, &inspection->native);
        read_interpreted(inspection);
        result = mg_halt_end(&halt);

        /* Between two naps of a polling loop, or woken and still waiting for a CPU. */
        if (inspection->task.state == 'R' && mg_syscalls_is_sleep(halt.syscall)) {
            inspection->task.state = 'S';
            inspection->task.syscall = halt.syscall;
        }
    }
    inspection->target.peek.denied |= result == MG_HALT_DENIED;
    if (result == MG_HALT_LOST) {
        inspection->lost_a_thread = true;
        inspection->remark = "a thread could not be stopped, so some stacks are missing";
    }
}

static void unwind(struct inspection *inspection)
{
    struct mg_task *task = &inspection->task;

    for (int attempt = 0; attempt < RESTING_ATTEMPTS && task->at_rest; attempt++) {
        mg_unwind_resting(&inspection->target, task, !may_halt(inspection), &inspection->native);
        read_interpreted(inspection);
        if (mg_task_has_rested(task))
            break;
        forget_stack(inspection);
        if (!mg_task_read(task, task->pid, task->tid))
            return;
    }
    if (!inspection->native.whole && may_halt(inspection))
        unwind_halted(inspection);
    if (inspection->native.count == 0 && task->traced)
        inspection->remark = "a debugger is attached, so some stacks are missing";
}

/* The interpreter's own frames say nothing that the lines of Python do not say better. */
static void store_stack(struct inspection *inspection, struct mg_stack *stack)
{
    const struct mg_native_stack *native = &inspection->native;
    struct mg_python_stack *interpreted = &inspection->interpreted;
    struct mg_address_map *map = &inspection->target.map;
    struct mg_job *job = inspection->job;
    size_t last_of_interpreter = native->count;

    for (size_t i = 0; i < native->count; i++)
        if (mg_python_is_interpreter(&inspection->python, native->addresses[i]))
            last_of_interpreter = i;

    interpreted->taken = 0;
    for (size_t i = 0; i < native->count; i++) {
        uint64_t address = native->addresses[i];

        if (i == last_of_interpreter || mg_python_is_evaluating(&inspection->python, address))
            mg_python_take_frames(interpreted, i == last_of_interpreter, &job->arena, stack);
        if (interpreted->taken > 0 && mg_python_is_interpreter(&inspection->python, address))
            continue;

        uint64_t inner = native->interrupted[i] || i == 0 ? 0 : native->addresses[i - 1];
        uint16_t callee = i == 0 ? MG_CALLEE_NONE : mg_address_map_callee(map, address, inner);
        uint64_t id = mg_address_map_locate(map, job, address, callee);
        *MG_PUSH(&job->arena, stack->frames) = id;

        /* The entry point, which a stripped program cannot tell us by name. */
        if (native->whole && i == native->count - 1 && native->count < MG_UNWIND_MOST_FRAMES)
            mg_locations_intern(&job->arena, &job->locations, id)->owner = MG_OWNER_RUNTIME;
    }
    mg_python_take_frames(interpreted, true, &job->arena, stack);
}

static const char *describe_blocked(struct inspection *inspection)
{
    const struct mg_task *task = &inspection->task;
    struct mg_arena *arena = &inspection->job->arena;
    const char *doing = task->at_rest ? "blocked in a page fault" : "blocked";

    if (task->syscall != MG_NO_SYSCALL)
        doing = mg_syscalls_describe(arena, task, &inspection->target.peek);
    return task->state == 'D' ? mg_arena_printf(arena, "%s, uninterruptible", doing) : doing;
}

static void add_thread(struct inspection *inspection, struct mg_rank *rank, int32_t tid)
{
    const struct mg_task *task = &inspection->task;

    if (!mg_task_read(&inspection->task, rank->process.pid, tid))
        return;
    forget_stack(inspection);

    /* Where the kernel hides even the system call, it would refuse to let us trace. */
    inspection->target.peek.denied |=
        task->state == 'S' && !task->at_rest && mg_task_has_rested(task);
    if (inspection->target.binaries)
        unwind(inspection);

    struct mg_thread *thread = MG_PUSH(&inspection->job->arena, rank->threads);
    thread->tid = (uint32_t)tid;
    store_stack(inspection, &thread->stack);
    if (task->state == 'R') {
        thread->sched = MG_SCHED_RUNNING;
        thread->doing = "computing";
    } else if (is_stopped(task)) {
        thread->sched = MG_SCHED_STOPPED;
        thread->doing = task->traced ? "stopped by a debugger" : "stopped";
    } else {
        thread->sched = MG_SCHED_BLOCKED;
        thread->doing = describe_blocked(inspection);
    }
}

static void add_threads(struct inspection *inspection, struct mg_rank *rank)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%" PRId32 "/task", rank->process.pid);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        long tid = strtol(entry->d_name, NULL, 10);

        if (rank->threads.count == MOST_THREADS) {
            inspection->remark = "a rank has over 1024 threads, and the rest are not shown";
            break;
        }
        if (tid > 0)
            add_thread(inspection, rank, (int32_t)tid);
    }
    closedir(folder);
}

bool mg_threads_inspect(struct mg_binaries *binaries, struct mg_job *job)
{
    struct inspection *inspection = MG_NEW(&job->arena, struct inspection, 1);
    struct mg_rank *rank = &job->ranks.items[0];

    inspection->job = job;
    inspection->target.binaries = binaries;
    inspection->target.map.live_pid = inspection->target.peek.pid = rank->process.pid;
    if (binaries)
        mg_python_find(&inspection->python, &inspection->target);
    add_threads(inspection, rank);

    if (inspection->target.peek.denied)
        inspection->remark = "ptrace is denied, so there are no stacks";
    if (inspection->remark)
        *MG_PUSH(&job->arena, job->hosts.items[0].remarks) = inspection->remark;
    mg_target_free(&inspection->target);
    return !inspection->lost_a_thread;
}
