/* Inspects each thread of a process, without disturbing it. The inspector's child.

   A blocked thread is unwound while it sleeps, and a running one from a sample. Where the host
   forbids sampling, its stack is searched for its latest calls. Only a job that is about to be
   killed has its threads stopped. */
#include "inspect/stacks/threads.h"

#include "base/clock.h"
#include "inspect/inspect.h"
#include "inspect/stacks/census.h"
#include "inspect/stacks/halt.h"
#include "inspect/stacks/profiler.h"
#include "inspect/stacks/python.h"
#include "inspect/stacks/syscalls.h"

#include <poll.h>

enum {
    MOST_THREADS = 1024,
    MOST_MOVES = 3,
    MOST_SAMPLES = 3,
    TIMEOUT_MS = 2000, /* a runnable thread must get a CPU, which on a crowded host takes a while */
    SHORT_TIMEOUT_MS = 50, /* once one thread of the rank has used that up */
};

struct inspection {
    struct mg_job *job;
    struct mg_target target;
    struct mg_python python;
    const char *remark;
    bool may_halt, lost_a_thread, cannot_sample;
    uint64_t timeout_ms;

    /* Of the thread at hand. */
    struct mg_task task;
    struct mg_profiler profiler;
    int samples;
    bool is_estimate; /* the innermost calls may have returned */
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
    inspection->is_estimate = false;
    inspection->native.count = 0;
    inspection->native.whole = false;
    inspection->interpreted.count = 0;
    mg_peek_forget(&inspection->target.peek);
}

static bool unwind_halted(struct inspection *inspection)
{
    struct mg_halt halt;
    enum mg_halt_result result = mg_halt_begin(&halt, inspection->task.tid);

    if (result == MG_HALT_DONE) {
        mg_unwind(&inspection->target, &halt.registers, &inspection->native);
        read_interpreted(inspection);
        result = mg_halt_end(&halt);
    }
    inspection->lost_a_thread = result == MG_HALT_LOST;
    return result == MG_HALT_DONE;
}

static void unwind_unsampled(struct inspection *inspection)
{
    forget_stack(inspection);
    if (inspection->may_halt && !inspection->lost_a_thread && unwind_halted(inspection))
        return;
    read_interpreted(inspection);
    mg_unwind_latest_calls(&inspection->target, &inspection->task, &inspection->native);
    inspection->is_estimate = true;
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
    return true;
}

/* Returns false if it is to be tried again. */
static bool unwind_running(struct inspection *inspection)
{
    struct mg_task_registers registers;

    if (!inspection->profiler.ring && !inspection->cannot_sample)
        inspection->cannot_sample = !mg_profiler_open(&inspection->profiler, inspection->task.tid);
    if (inspection->cannot_sample) {
        unwind_unsampled(inspection);
        return true;
    }
    if (!mg_profiler_read(&inspection->profiler, &registers))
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
    int moves = 0;

    inspection->samples = 0;
    do {
        /* Where the kernel hides even the system call, it would refuse all else too. */
        if (task->state != 'R' && !task->at_rest) {
            inspection->target.peek.denied |= task->state == 'S';
            break;
        }
        if (task->at_rest && unwind_resting(inspection))
            break;

        /* One that has moved meanwhile may soon rest again, and an estimate would be worse. */
        if ((!task->at_rest || ++moves > MOST_MOVES) && unwind_running(inspection))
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
        thread->doing = inspection->is_estimate ? MG_DOING_ESTIMATED : "computing";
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

static void add_listed_threads(struct inspection *inspection, struct mg_rank *rank)
{
    __typeof__(rank->threads) listed = rank->threads;

    rank->threads = (__typeof__(listed)){ 0 };
    inspection->timeout_ms = SHORT_TIMEOUT_MS;
    MG_EACH (thread, listed)
        add_thread(inspection, rank, (int32_t)thread->tid);
}

static void unwind_exactly(struct inspection *inspection, struct mg_census_entry *entry)
{
    inspection->task = entry->task;
    forget_stack(inspection);
    unwind(inspection);
    entry->task = inspection->task;
    inspection->native.whole &= !inspection->is_estimate;
}

static void judge_thread(struct inspection *inspection, const struct mg_rank *rank,
                         struct mg_census_entry *entry)
{
    MG_EACH (thread, rank->threads)
        if (thread->tid == (uint32_t)entry->task.tid)
            entry->hold = MG_HOLD_IN_CALL;
    if (entry->hold)
        return;
    unwind_exactly(inspection, entry);
    mg_census_judge(&inspection->target, &inspection->native, entry);
}

/* The stacks of the threads in MPI matter only if a pool spins. */
static void find_regions(struct inspection *inspection, struct mg_census *census)
{
    bool spins = false;

    MG_EACH (entry, census->all)
        spins |= entry->spins;
    MG_EACH (entry, census->all) {
        if (!spins || entry->hold != MG_HOLD_IN_CALL)
            continue;
        unwind_exactly(inspection, entry);
        entry->in_region = mg_census_is_in_region(&inspection->target, &inspection->native);
    }
}

/* One free thread settles the matter, so the rest are then left unknown. */
static void take_census(struct inspection *inspection, struct mg_rank *rank)
{
    struct mg_arena *arena = &inspection->job->arena;
    struct mg_tasks tasks = mg_task_list(arena, rank->process.pid);
    struct mg_census census = { 0 };
    bool all_held = true;

    for (size_t i = 0; i < tasks.all.count && all_held; i++) {
        struct mg_census_entry *entry = MG_PUSH(arena, census.all);

        entry->task = tasks.all.items[i];
        judge_thread(inspection, rank, entry);
        all_held = entry->hold != MG_HOLD_NONE;
    }

    if (all_held)
        find_regions(inspection, &census);

    bool complete = all_held && mg_census_confirm(&census, rank->process.pid);
    rank->threads.count = 0;
    MG_EACH (entry, census.all)
        if (complete || entry->hold != MG_HOLD_IN_CALL)
            *MG_PUSH(arena, rank->threads) =
                (struct mg_thread){ .tid = (uint32_t)entry->task.tid, .hold = entry->hold };
}

/* Once the main thread has ended, the kernel shows a process's memory only under its others. */
static int32_t living_thread(struct mg_arena *arena, int32_t pid)
{
    struct mg_task main_thread;

    if (mg_task_read(&main_thread, pid, pid))
        return pid;
    struct mg_tasks tasks = mg_task_list(arena, pid);
    return tasks.all.count ? tasks.all.items[0].tid : pid;
}

bool mg_threads_inspect(struct mg_binaries *binaries, enum mg_threads_scope scope,
                        struct mg_job *job)
{
    struct inspection *inspection = MG_NEW(&job->arena, struct inspection, 1);
    struct mg_rank *rank = &job->ranks.items[0];

    inspection->job = job;
    inspection->may_halt = scope == MG_THREADS_HALTS;
    inspection->timeout_ms = TIMEOUT_MS;
    inspection->target.binaries = scope == MG_THREADS_STATES ? NULL : binaries;
    inspection->target.map.live_pid = inspection->target.peek.pid =
        living_thread(&job->arena, rank->process.pid);
    if (scope != MG_THREADS_STATES && scope != MG_THREADS_CENSUS)
        mg_python_find(&inspection->python, &inspection->target);
    if (scope == MG_THREADS_CENSUS)
        take_census(inspection, rank);
    else if (scope == MG_THREADS_LISTED)
        add_listed_threads(inspection, rank);
    else
        add_threads(inspection, rank);

    if (inspection->target.peek.denied)
        inspection->remark = "ptrace is denied, so stacks are missing";
    if (inspection->remark)
        *MG_PUSH(&job->arena, job->hosts.items[0].remarks) = inspection->remark;
    mg_target_free(&inspection->target);
    return !inspection->lost_a_thread;
}
