/* Inspects each thread of a process, disturbing it as little as possible. The inspector's child.

   A blocked thread is unwound while it sleeps, and a running one from a sample. Neither notices. A
   thread is stopped with ptrace only where the kernel allows neither. */
#include "inspect/stacks/threads.h"

#include "base/clock.h"
#include "inspect/stacks/profiler.h"
#include "inspect/stacks/python.h"
#include "inspect/stacks/syscalls.h"

#include <poll.h>

enum {
    MOST_THREADS = 1024,
    MOST_SAMPLES = 3,
    TIMEOUT_MS = 2000, /* a runnable thread must get a CPU, which on a crowded host takes a while */
    SHORT_TIMEOUT_MS = 50, /* once one thread of the rank has used that up */
};

struct inspection {
    struct mg_job *job;
    struct mg_target target;
    struct mg_python python;
    const char *remark;
    bool lost_a_thread, cannot_sample;
    uint64_t timeout_ms;

    /* Of the thread at hand. */
    struct mg_task task;
    struct mg_profiler profiler;
    int samples;
    uint64_t watched_sleeps, watched_ticks;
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

static void unwind_halted(struct inspection *inspection)
{
    struct mg_halt halt;

    if (inspection->lost_a_thread || inspection->task.traced)
        return;

    enum mg_halt_result result = mg_halt_begin(&halt, &inspection->task);
    if (result == MG_HALT_DONE) {
        forget_stack(inspection);
        mg_unwind(&inspection->target, &halt.registers, &inspection->native);
        read_interpreted(inspection);
        result = mg_halt_end(&halt);
    }
    inspection->target.peek.denied |= result == MG_HALT_DENIED;
    if (result == MG_HALT_LOST) {
        inspection->lost_a_thread = true;
        inspection->remark = "a thread could not be stopped, so some stacks are missing";
    }
}

/* Returns false if the thread has moved meanwhile. */
static bool unwind_resting(struct inspection *inspection)
{
    const struct mg_task *task = &inspection->task;
    struct mg_task now;

    forget_stack(inspection);
    mg_unwind_resting(&inspection->target, task, &inspection->native);
    read_interpreted(inspection);
    if (!mg_task_read(&now, task->pid, task->tid) || now.sp != task->sp || now.pc != task->pc) {
        forget_stack(inspection);
        return false;
    }

    /* A stopped thread has no system call under way. */
    bool survives_halt = task->state == 'T';
#if !defined(__x86_64__) /* where the return address may be in a register */
    survives_halt |= task->state == 'S' && mg_syscalls_survives_halt(&inspection->job->arena, task);
#endif
    if (!inspection->native.whole && survives_halt)
        unwind_halted(inspection);
    return true;
}

/* Whether the thread has used a tick outside the kernel since it last slept. One that streams to a
   pipe or a socket sleeps all the time, and one in a long system call uses no such tick. */
static bool computes(struct inspection *inspection)
{
    struct mg_task *task = &inspection->task;
    uint64_t ticks = mg_task_user_ticks(task);

    if (mg_task_read(task, task->pid, task->tid) && task->sleeps == inspection->watched_sleeps)
        return task->state == 'R' && ticks > inspection->watched_ticks + 1;
    inspection->watched_sleeps = task->sleeps;
    inspection->watched_ticks = ticks;
    return false;
}

/* Returns false if it is to be tried again. */
static bool unwind_running(struct inspection *inspection)
{
    struct mg_task_registers registers;

    if (!inspection->profiler.ring && !inspection->cannot_sample)
        inspection->cannot_sample = !mg_profiler_open(&inspection->profiler, inspection->task.tid);
    if (inspection->cannot_sample && computes(inspection)) {
        unwind_halted(inspection);
        return true;
    }
    if (inspection->cannot_sample || !mg_profiler_read(&inspection->profiler, &registers))
        return false;
    forget_stack(inspection);
    read_interpreted(inspection);
    mg_unwind(&inspection->target, &registers, &inspection->native);
    mg_profiler_close(&inspection->profiler);
    return inspection->native.whole || ++inspection->samples == MOST_SAMPLES;
}

static void unwind(struct inspection *inspection)
{
    struct mg_task *task = &inspection->task;
    uint64_t deadline_ms = mg_clock_ms() + inspection->timeout_ms;

    inspection->samples = 0;
    inspection->watched_sleeps = UINT64_MAX;
    do {
        /* Where the kernel hides even the system call, it would refuse all else too. */
        if (task->state != 'R' && !task->at_rest) {
            inspection->target.peek.denied |= task->state == 'S';
            break;
        }
        if ((task->at_rest && unwind_resting(inspection)) || unwind_running(inspection))
            break;
        if (mg_clock_ms() >= deadline_ms) {
            inspection->timeout_ms = SHORT_TIMEOUT_MS;
            inspection->remark =
                "a thread was never found in its own code, so its stack is missing";
            break;
        }
        poll(NULL, 0, 1);
    } while (mg_task_read(task, task->pid, task->tid));
    mg_profiler_close(&inspection->profiler);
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
    struct mg_tasks tasks = mg_task_list(&inspection->job->arena, rank->process.pid);

    MG_EACH (task, tasks.all) {
        if (rank->threads.count == MOST_THREADS) {
            inspection->remark = "a rank has over 1024 threads, and the rest are not shown";
            break;
        }
        add_thread(inspection, rank, task->tid);
    }
}

bool mg_threads_inspect(struct mg_binaries *binaries, struct mg_job *job)
{
    struct inspection *inspection = MG_NEW(&job->arena, struct inspection, 1);
    struct mg_rank *rank = &job->ranks.items[0];

    inspection->job = job;
    inspection->timeout_ms = TIMEOUT_MS;
    inspection->target.binaries = binaries;
    inspection->target.map.live_pid = inspection->target.peek.pid = rank->process.pid;
    if (binaries)
        mg_python_find(&inspection->python, &inspection->target);
    add_threads(inspection, rank);

    if (inspection->target.peek.denied)
        inspection->remark = "ptrace is denied, so stacks are missing";
    if (inspection->remark)
        *MG_PUSH(&job->arena, job->hosts.items[0].remarks) = inspection->remark;
    mg_target_free(&inspection->target);
    return !inspection->lost_a_thread;
}
