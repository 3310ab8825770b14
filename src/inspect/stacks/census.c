/* Judges each thread by its system call and the modules on its stack. The inspector's child.

   A wrong hold would accuse a correct job, so any doubt gives MG_HOLD_NONE. */
#include "inspect/stacks/census.h"

#include "base/clock.h"
#include "base/proc.h"
#include "inspect/stacks/futex.h"
#include "record/signal_handlers.h"

#include <fnmatch.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { BRIEF_LOCK_NS = 2000000, BRIEF_LOCK_SLICES = 8, MOST_WAIT_MS = 500 };

static const char *const c_libraries[] = { "libc.so*", "libc-2.*", "libpthread[-.]*", NULL };
static const char *const pythons[] = { "python", "python[23]*", "platform-python*",
                                       "libpython[23]*", NULL };
static const char *const openmp_libraries[] = { "libgomp[-.]*", "libomp[-.5]*", "libiomp5*",
                                                "libnvomp*", NULL };
static const char *const pool_libraries[] = { "lib*openblas*", "libblas.so*", "libblis*",
                                              "libmkl_*",      "libtbb.so*",  NULL };

/* For a pool that is linked statically. */
static const char *const pool_functions[] = { "gomp_*barrier_wait*", "gomp_thread_start",
                                              "__kmp_suspend*", "blas_thread_server", NULL };
static const char *const shared_locks[] = { "*pthread_rwlock_rdlock*", "*pthread_rwlock_wrlock*",
                                            NULL };

static const char *const static_guards[] = { "__cxa_guard_acquire", NULL };
static const char *const raw_calls[] = { "syscall", NULL };
static const char *const once_functions[] = { "*pthread_once*", NULL };

static bool matches(const char *const *patterns, const char *text)
{
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns;
}

static bool is_in(const char *const *modules, struct mg_target *target, uint64_t address)
{
    return matches(modules, basename(mg_target_path(target, address)));
}

static bool is_named(const char *const *functions, struct mg_target *target, uint64_t address)
{
    uint64_t bias;
    const struct mg_symbol *symbol = mg_target_symbol(target, address, &bias);

    return symbol && matches(functions, symbol->name);
}

static bool has_frame_of(enum mg_owner owner, struct mg_target *target,
                         const struct mg_native_stack *stack)
{
    for (size_t i = 0; i < stack->count; i++)
        if (mg_target_owner(target, stack->addresses[i]) == owner)
            return true;
    return false;
}

static bool has_module(const struct mg_target *target, const char *name)
{
    MG_EACH (mapped, target->map.modules)
        if (strstr(basename(mapped->path), name))
            return true;
    return false;
}

/* An address in the function that the thread was started with, or 0. */
static uint64_t first_function(struct mg_target *target, const struct mg_native_stack *stack)
{
    for (size_t i = stack->count; i-- > 0;)
        if (mg_target_owner(target, stack->addresses[i]) != MG_OWNER_GUARD &&
            !is_in(c_libraries, target, stack->addresses[i]))
            return stack->addresses[i];
    return 0;
}

static bool is_complete(const struct mg_native_stack *stack)
{
    return stack->whole && !stack->has_gap && stack->count < MG_UNWIND_MOST_FRAMES;
}

/* Its first function is in the MPI library, and it is not running a callback. */
static bool is_helper(struct mg_target *target, const struct mg_native_stack *stack)
{
    return mg_target_owner(target, first_function(target, stack)) == MG_OWNER_MPI &&
           !has_frame_of(MG_OWNER_APPLICATION, target, stack);
}

static bool is_worker(struct mg_target *target, const struct mg_native_stack *stack)
{
    return is_in(openmp_libraries, target, first_function(target, stack));
}

/* Tasks that are offloaded to a device can outlast their region. */
static bool is_spinning_worker(struct mg_target *target, const struct mg_native_stack *stack)
{
    return is_worker(target, stack) && !has_frame_of(MG_OWNER_APPLICATION, target, stack) &&
           !has_module(target, "libomptarget") && !has_module(target, "libgomp-plugin");
}

bool mg_census_is_in_region(struct mg_target *target, const struct mg_native_stack *stack)
{
    bool in_openmp = false;

    for (size_t i = 0; i < stack->count; i++)
        in_openmp |= is_in(openmp_libraries, target, stack->addresses[i]);
    return !is_complete(stack) || (in_openmp && !is_worker(target, stack));
}

/* All zero if the rank's table cannot be read. */
static struct mg_signal_handlers read_handlers(struct mg_target *target)
{
    struct mg_signal_handlers handlers;

    mg_address_map_add_live(&target->map);
    MG_EACH (mapped, target->map.modules) {
        if (mg_locations_module_owner(mapped->path, NULL) != MG_OWNER_GUARD ||
            !mg_address_map_read_headers(&target->map, mapped))
            continue;
        const struct mg_symbol *table = mg_symbol_table_named(
            mg_binary_symbols(target->binaries, mg_target_binary(target, mapped)),
            MG_SIGNAL_HANDLERS_NAME);
        if (table && mg_peek_read(&target->peek, table->range.start + mapped->module.bias,
                                  &handlers, sizeof handlers))
            return handlers;
    }
    return (struct mg_signal_handlers){ 0 };
}

/* SIGINT, SIGTERM and their like are somebody's intervention. */
static bool comes_by_itself(int number)
{
    return number == SIGALRM || number == SIGVTALRM || number == SIGPROF || number == SIGCHLD ||
           number == SIGIO || number == SIGUSR1 || number == SIGUSR2 || number >= SIGRTMIN;
}

/* Python's main thread leaves a lock or a join to run the program's signal handlers. After a
   handler of MPI's own, it only waits again. */
static bool expects_signal(struct mg_target *target, const struct mg_task *task)
{
    if (task->tid != task->pid)
        return false;
    struct mg_signal_handlers handlers = read_handlers(target);

    for (int number = 1; number < NSIG; number++)
        if (task->caught_signals >> (number - 1) & 1 && comes_by_itself(number) &&
            mg_target_owner(target, handlers.addresses[number]) != MG_OWNER_MPI)
            return true;
    return false;
}

/* Whether it waits while another thread runs an initialiser: that of a C++ function's static
   variable, or of pthread_once. `caller` has called the `depth` frames of the C library. */
static bool awaits_initialiser(struct mg_target *target, const struct mg_native_stack *stack,
                               size_t depth, uint64_t caller, const struct mg_task *task)
{
    uint64_t bias;

    if (is_named(static_guards, target, caller))
        return true;
    if (depth == 0 || !mg_futex_is_like_once(task))
        return false;

    /* A stripped C library names only what a program can call, and pthread_once ends in a jump. */
    return is_named(once_functions, target, stack->addresses[depth - 1]) ||
           !mg_target_symbol(target, stack->addresses[depth - 1], &bias);
}

/* The frame that has called the C library, or 0. Built without optimisation, mpiguard's wrapper of
   syscall(2) leaves a frame in between. */
static uint64_t find_caller(struct mg_target *target, const struct mg_native_stack *stack,
                            size_t depth)
{
    if (depth == 1 && stack->count > 1 && is_named(raw_calls, target, stack->addresses[0]) &&
        mg_target_owner(target, stack->addresses[1]) == MG_OWNER_GUARD)
        depth++;
    return depth < stack->count ? stack->addresses[depth] : 0;
}

static enum mg_hold judge_sleeper(struct mg_target *target, const struct mg_native_stack *stack,
                                  struct mg_census_entry *entry)
{
    struct mg_futex futex = mg_futex_read(&entry->task, &target->peek);
    size_t depth = 0;

    while (depth < stack->count && is_in(c_libraries, target, stack->addresses[depth]))
        depth++;
    uint64_t caller = find_caller(target, stack, depth);

    /* A thread in MPI releases MPI's own locks while it waits, and mpiguard's. */
    if (!caller || has_frame_of(MG_OWNER_MPI, target, stack) ||
        mg_target_owner(target, caller) == MG_OWNER_GUARD)
        return MG_HOLD_NONE;
    if (awaits_initialiser(target, stack, depth, caller, &entry->task))
        return MG_HOLD_LOCK;
    if (!futex.is_private)
        return MG_HOLD_NONE;

    entry->holder = futex.holder;
    entry->joins = futex.kind == MG_FUTEX_JOIN;
    if (futex.holder || (depth > 0 && is_named(shared_locks, target, stack->addresses[depth - 1])))
        return MG_HOLD_LOCK;
    if (is_in(pythons, target, caller))
        return expects_signal(target, &entry->task) ? MG_HOLD_NONE : MG_HOLD_LOCK;
    if (is_in(openmp_libraries, target, caller) || is_in(pool_libraries, target, caller) ||
        is_named(pool_functions, target, caller))
        return MG_HOLD_POOL;
    return MG_HOLD_NONE;
}

void mg_census_judge(struct mg_target *target, const struct mg_native_stack *stack,
                     struct mg_census_entry *entry)
{
    entry->hold = MG_HOLD_NONE;
    entry->in_region = mg_census_is_in_region(target, stack);
    if (!is_complete(stack))
        return;
    entry->spins = entry->task.state == 'R' && is_spinning_worker(target, stack);
    if (entry->spins)
        entry->hold = MG_HOLD_POOL;
    else if (is_helper(target, stack))
        entry->hold = MG_HOLD_HELPER;
    else if (mg_futex_is_endless(&entry->task))
        entry->hold = judge_sleeper(target, stack, entry);
}

struct turns {
    uint64_t run_ns, slices;
};

static struct turns read_turns(const struct mg_task *task)
{
    char text[128] = "", *cursor;
    struct turns turns;

    mg_proc_read(text, sizeof text, "/proc/%d/task/%d/schedstat", task->pid, task->tid);
    turns.run_ns = strtoull(text, &cursor, 10);
    (void)strtoull(cursor, &cursor, 10);
    turns.slices = strtoull(cursor, NULL, 10);
    return turns;
}

/* A thread inside MPI may hold a lock for an instant, such as an allocator's, and lose its
   processor just then. Returns whether it has since had the time to release it. One that
   yields while it waits gets many turns, but little time. */
static bool await_turn(const struct mg_task *task)
{
    struct turns first = read_turns(task);
    uint64_t start_ns = first.run_ns, end_ms = mg_clock_ms() + MOST_WAIT_MS;
    struct mg_task now;

    /* The first rise may be for time that was used before. */
    for (int rises = 0; mg_clock_ms() < end_ms; poll(NULL, 0, 2)) {
        struct turns turns = read_turns(task);

        if (turns.run_ns >= start_ns + BRIEF_LOCK_NS) {
            start_ns = turns.run_ns;
            rises++;
        }
        if (rises == 2 || turns.slices >= first.slices + BRIEF_LOCK_SLICES ||
            (mg_task_read(&now, task->pid, task->tid) && now.state == 'S'))
            return true;
    }
    return false;
}

static const struct mg_census_entry *find(const struct mg_census *census, int32_t tid)
{
    MG_EACH (entry, census->all)
        if (entry->task.tid == tid)
            return entry;
    return NULL;
}

/* A thread cannot end without leaving its MPI call, and the record would show that. */
static bool keeps_lock(const struct mg_census *census, const struct mg_census_entry *waiter)
{
    const struct mg_census_entry *holder = find(census, waiter->holder);

    return holder && holder->hold != MG_HOLD_HELPER &&
           (holder->hold != MG_HOLD_IN_CALL || waiter->joins || await_turn(&holder->task));
}

/* The kernel's count of threads is exact at one moment. If it matches, and each thread of the
   census is still there afterwards, then there was no other. A thread that is about to be created
   has a creator that is awake. */
bool mg_census_confirm(struct mg_census *census, int32_t pid)
{
    struct mg_proc_stat process;
    struct mg_task now;
    int32_t kept_by = 0;
    bool has_region = false;

    MG_EACH (entry, census->all) {
        has_region |= entry->in_region;
        if (entry->holder && entry->holder != kept_by && !keeps_lock(census, entry))
            entry->hold = MG_HOLD_NONE;
        else if (entry->holder && !entry->joins)
            kept_by = entry->holder;
    }

    /* A main thread that has ended is still counted. */
    bool complete =
        mg_proc_stat(pid, 0, &process) &&
        process.threads == census->all.count + (process.state == 'Z' && !find(census, pid));
    MG_EACH (entry, census->all) {
        bool is_there = mg_task_read(&now, pid, entry->task.tid);
        bool has_slept = mg_futex_is_endless(&now) && now.switches == entry->task.switches;

        complete &= is_there;
        if (entry->spins
                ? has_region
                : !has_slept && (entry->hold == MG_HOLD_POOL || entry->hold == MG_HOLD_LOCK))
            entry->hold = MG_HOLD_NONE;
    }
    return complete;
}
