/* Gives each thread a stack for signals, without which an overflow cannot be reported. Application
   thread; what threads.h declares also serves a signal handler.

   Nothing here calls malloc on a new thread, since that would cost it an arena of 64 MiB. */
#include "crash/threads.h"

#include "calls/calls.h"
#include "crash/crash.h"
#include "crash/machine/machine.h"
#include "crash/process.h"
#include "crash/signal_stack.h"
#include "malloc_guard/malloc_guard.h"
#include "rank/context.h"
#include "rank/loader/next.h"
#include "rank/maps.h"
#include "rank/rank.h"
#include "rank/thread.h"
#include "record/thread_level.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

enum {
    MAIN_SIGNAL_STACK_BYTES = 128 << 10,
    SIGNAL_STACK_BYTES = 64 << 10,

    /* How far below its stack pointer a function may reach: the red zone, or a stack probe. */
    REACH_BYTES = 64 << 10,
};

/* No frame is larger, and a coroutine's stack on the heap lies farther off. */
#define LARGEST_FRAME_BYTES (UINT64_C(1) << 36)

static MG_THREAD_LOCAL struct {
    struct mg_signal_stack signal_stack;
    uintptr_t top; /* of the ordinary stack; 0 if unknown */
    size_t limit_bytes;
} own;

/* What a new thread needs, kept at the top of its signal stack. */
struct start {
    void *(*routine)(void *);
    void *argument;
    size_t limit_bytes;
    struct mg_signal_stack stack;
};

extern void *__libc_stack_end; // NOLINT: the loader's name for the top of the first stack

static pthread_key_t cleanup_key;

MG_DEFINE_NEXT(sigaltstack)
MG_DEFINE_NEXT(pthread_create)

bool mg_threads_is_lent(const stack_t *stack)
{
    return stack->ss_sp && stack->ss_sp == own.signal_stack.range.ss_sp;
}

bool mg_threads_give_back(void)
{
    stack_t current;
    return next_sigaltstack()(NULL, &current) == 0 &&
           (!mg_threads_is_lent(&current) ||
            next_sigaltstack()(&(stack_t){ .ss_flags = SS_DISABLE }, NULL) == 0);
}

static void release_stack(void *unused)
{
    (void)unused;
    if (!mg_threads_give_back())
        return;
    mg_signal_stack_unmap(&own.signal_stack);
    own.signal_stack.range.ss_sp = NULL;
}

static void use_stack(const struct mg_signal_stack *stack)
{
    own.signal_stack = *stack;
    next_sigaltstack()(&own.signal_stack.range, NULL);
    pthread_setspecific(cleanup_key, &own);
}

void mg_threads_prepare(void)
{
    /* A sanitizer brings stacks of its own, and unmaps whichever it finds when a thread ends. */
    mg_crash_process.lends_stacks = !mg_crash_process.under_sanitizer &&
                                    mg_machine_can_move_frames() &&
                                    pthread_key_create(&cleanup_key, release_stack) == 0;
}

static bool wants_stacks(void)
{
    return mg_crash_process.lends_stacks && mg_crash_catches_signals();
}

static void check_thread_level(void)
{
    struct mg_record *record = mg_rank_record();
    const struct mg_frame *frame = mg_context.frame;

    if (frame && mg_call_starts_mpi(frame->call))
        mg_crash_process.mpi_tid = gettid();
    else if (record && frame)
        mg_thread_level_check(record, (uint32_t)gettid(), (uint32_t)mg_crash_process.mpi_tid,
                              frame->site, frame->call);
}

void mg_crash_adopt_thread(void)
{
    check_thread_level();
    if (own.signal_stack.range.ss_sp || !wants_stacks())
        return;
    int saved_errno = errno;
    stack_t current;
    size_t bytes = gettid() == getpid() ? MAIN_SIGNAL_STACK_BYTES : SIGNAL_STACK_BYTES;
    if (next_sigaltstack()(NULL, &current) == 0 && (current.ss_flags & SS_DISABLE)) {
        struct mg_signal_stack stack = mg_signal_stack_map(bytes);
        if (stack.range.ss_sp)
            use_stack(&stack);
    }
    errno = saved_errno;
}

void mg_threads_note_sigaltstack(const stack_t *stack, stack_t *old)
{
    stack_t current;

    if (old && mg_threads_is_lent(old))
        *old = (stack_t){ .ss_flags = SS_DISABLE };
    if (stack && own.signal_stack.range.ss_sp && mg_crash_process.handlers &&
        next_sigaltstack()(NULL, &current) == 0 && (current.ss_flags & SS_DISABLE))
        next_sigaltstack()(&own.signal_stack.range, NULL);
}

MG_EXPORT int sigaltstack(const stack_t *stack, stack_t *old)
{
    int result = next_sigaltstack()(stack, old);
    if (result == 0)
        mg_threads_note_sigaltstack(stack, old);
    return result;
}

/* Not inlined, so that its caller can end in a jump and leave no frame in the program's stacks. */
MG_NOINLINE static void settle_in(struct start *start)
{
    own.top = (uintptr_t)__builtin_frame_address(0);
    own.limit_bytes = start->limit_bytes;
    use_stack(&start->stack);
}

static void *run_thread(void *stack)
{
    const struct start start = *(struct start *)stack;
    settle_in(stack);
    return start.routine(start.argument);
}

MG_EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                             void *(*routine)(void *), void *argument)
{
    int saved_errno = errno;
    struct mg_signal_stack stack = { 0 };
    if (wants_stacks())
        stack = mg_signal_stack_map(SIGNAL_STACK_BYTES);
    errno = saved_errno;
    if (stack.range.ss_sp) {
        struct start *start = (struct start *)mg_signal_stack_top(&stack) - 1;
        *start = (struct start){ routine, argument, mg_thread_stack_bytes(attributes), stack };
        if (next_pthread_create()(thread, attributes, run_thread, start) == 0)
            return 0;
        /* Our stack may have taken the room that the thread needed. */
        mg_signal_stack_unmap(&stack);
    }
    int error = next_pthread_create()(thread, attributes, routine, argument);
    if (error)
        mg_malloc_note_thread_failure(attributes, __builtin_return_address(0));
    return error;
}

void mg_threads_note_overflow(struct mg_death *death, uintptr_t address, uintptr_t sp)
{
    uintptr_t top = own.top;
    uint64_t limit_bytes = own.limit_bytes;
    struct rlimit limit;
    if (!top && (death->flags & MG_DEATH_MAIN_THREAD) && getrlimit(RLIMIT_STACK, &limit) == 0) {
        top = (uintptr_t)__libc_stack_end;
        limit_bytes = limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur;
    }

    /* A large frame puts the stack pointer far past the end, even into another mapping, and the
       fault anywhere between there and the stack. */
    bool lost = !mg_maps_can_write(sp);
    bool measurable = sp < top && (top - sp < LARGEST_FRAME_BYTES || lost);
    bool just_below = address < sp && sp - address <= REACH_BYTES;
    bool within_frame = measurable
                            ? address >= sp && address < top && (lost || top - sp > limit_bytes)
                            : lost && address - sp <= REACH_BYTES;
    if (!just_below && !within_frame)
        return;
    death->flags |= MG_DEATH_STACK_OVERFLOW;
    if (measurable) {
        death->stack_used_bytes = top - (just_below ? address : sp);
        death->stack_limit_bytes = limit_bytes;
    }
}
