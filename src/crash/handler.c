/* Receives a crash signal, and decides whether the process is dying. Signal handler.

   The default action and the handlers of known runtimes are fatal, so for those the report comes
   first. The program's own handler may recover, so it runs at once, and the fault is only
   remembered. It is reported if that handler exits, aborts, raises the signal again, or keeps
   returning to a fault that cannot be repaired. */
#include "crash/handler.h"

#include "crash/dying.h"
#include "crash/machine/machine.h"
#include "crash/process.h"
#include "crash/threads.h"
#include "crash/wait_mask.h"
#include "rank/loader/next.h"
#include "rank/unwind/unwind.h"

#include "base/clock.h"
#include "rank/maps.h"
#include "record/identity.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

enum {
    RUNTIME_HANDLER_LIMIT_S = 2,

    SPINNING_LEAST_MS = 3000,
    SPINNING_LEAST_COUNT = 1000,
    NULL_BYTES = 64 << 10,
};

/* Valgrind keeps the last real-time signal for itself. */
#define WATCHDOG_SIGNAL (SIGRTMAX - 1)

/* Faults in a row to which the program's handler returned with nothing changed. */
static MG_THREAD_LOCAL struct {
    uint64_t digest, count, since_ms, sleeps_before;
} streak;

static uintptr_t abort_code;
static bool runtime_may_linger;
static volatile sig_atomic_t doom_signal;

/* Both can be told to wait for a debugger in their handlers. */
static bool is_runtime_told_to_wait(void)
{
    const char *ucx = getenv("UCX_HANDLE_ERRORS");
    return (ucx && (strstr(ucx, "freeze") || strstr(ucx, "debug"))) ||
           getenv("OMPI_MCA_opal_abort_delay");
}

void mg_handler_prepare(void)
{
    abort_code = (uintptr_t)mg_dynamic_next_symbol("abort");
    mg_wait_mask_prepare();
    runtime_may_linger = is_runtime_told_to_wait();
}

static void unblock(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
}

static void restore_default(int number)
{
    mg_dispositions_raw(number, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
}

/* The signal is queued again, to arrive as the handler returns. The core file then shows the
   original instruction and address, and no frame of ours. */
static void take_default_action(const struct mg_delivery *delivery)
{
    int number = delivery->number;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    restore_default(number);

    /* Valgrind takes a queued fault for one of its own, but the instruction will fault again. */
    if (mg_under_valgrind && mg_fault_recurs(number, delivery->info->si_code))
        return;
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), number, delivery->info) != 0)
        raise(number);
    if (delivery->from_kernel)
        sigdelset(&delivery->context->uc_sigmask, number);
    else
        unblock(number);
}

static void end_stuck_process(int watchdog_signal)
{
    (void)watchdog_signal;
    restore_default(doom_signal);
    unblock(doom_signal);
    raise(doom_signal);
}

/* Open MPI's handler calls malloc, and waits for ever if that is where the signal came from. */
static void limit_runtime_handler(int number)
{
    if (runtime_may_linger || doom_signal)
        return;
    doom_signal = number;
    struct sigaction action = { .sa_handler = end_stuck_process };
    mg_dispositions_raw(WATCHDOG_SIGNAL, &action, NULL);
    unblock(WATCHDOG_SIGNAL);

    /* libc's timer_create may allocate. */
    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = WATCHDOG_SIGNAL };
    event._sigev_un._tid = gettid();
    struct itimerspec when = { .it_value.tv_sec = RUNTIME_HANDLER_LIMIT_S };
    int timer;
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0)
        syscall(SYS_timer_settime, timer, 0, &when, NULL);
}

static struct mg_signal_fault fault_of(const struct mg_delivery *delivery)
{
    const siginfo_t *info = delivery->info;
    bool sent = info->si_code == SI_USER || info->si_code == SI_TKILL || info->si_code == SI_QUEUE;
    return (struct mg_signal_fault){
        .number = delivery->number,
        .code = info->si_code,
        .sender_pid = sent ? info->si_pid : 0,
        .address = sent ? 0 : (uintptr_t)info->si_addr,
        .pc = mg_machine_pc(delivery->context),
        .sp = mg_machine_sp(delivery->context),
        .context = delivery->context,
    };
}

/* A tool that is linked with MPI and piped into `head` may never have meant to call it. */
static bool is_ordinary_broken_pipe(int number)
{
    if (number != SIGPIPE || mg_crash_process.called_mpi || !mg_crash_process.uses_mpi)
        return false;
    struct mg_identity identity;
    mg_identity_find(&identity);
    return identity.alone;
}

static void report(const struct mg_delivery *delivery, uint32_t flags)
{
    struct mg_signal_fault fault = fault_of(delivery);
    struct mg_signal_fault *earlier = &mg_fault_in_hand;

    /* A handler that raised its signal again has left us a copy with no address. */
    if (fault.sender_pid == getpid() && earlier->number == fault.number &&
        earlier->pc == fault.pc && earlier->sp == fault.sp) {
        fault = *earlier;
        fault.context = delivery->context;
        earlier->context = NULL;
        flags |= MG_DEATH_VIA_HANDLER;
    }
    if (!is_ordinary_broken_pipe(fault.number))
        mg_dying_report(
            &(struct mg_dying_cause){ .kind = MG_DEATH_SIGNAL, .flags = flags, .fault = &fault });
}

/* Does what the kernel would on the way into the handler, and returns it. */
static mg_handler_fn *enter_handler(const struct mg_delivery *delivery)
{
    const struct mg_disposition *disposition = delivery->disposition;
    int saved_errno = errno;
    if (disposition->flags & SA_RESETHAND)
        mg_dispositions_reset(delivery->number);
    if (delivery->from_kernel && mg_disposition_may_move(delivery->number, disposition)) {
        uint64_t mask = mg_wait_mask_at_delivery(delivery->context) | disposition->mask;
        if (!(disposition->flags & SA_NODEFER))
            mask |= UINT64_C(1) << (delivery->number - 1);
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    }
    errno = saved_errno;
    return (mg_handler_fn *)(void *)disposition->handler;
}

/* Another thread or process may yet map a page, open it or extend its file, however long it takes.
   A garbage pointer has no address. */
static bool is_incurable(const struct mg_signal_fault *fault)
{
    return mg_fault_recurs(fault->number, fault->code) && fault->number != SIGBUS &&
           (fault->number != SIGSEGV || fault->address < NULL_BYTES);
}

static uint64_t count_sleeps(void)
{
    struct rusage usage = { 0 };
    getrusage(RUSAGE_THREAD, &usage);
    return (uint64_t)usage.ru_nvcsw;
}

/* Counts a return to the same fault. A handler that sleeps on most rounds is waiting. */
static bool keeps_spinning(uint64_t digest, uint64_t count)
{
    if (count == 0 || streak.digest != digest) {
        count = 0;
        streak.digest = digest;
        streak.since_ms = mg_clock_ms();
        streak.sleeps_before = count_sleeps();
    }
    streak.count = count + 1;
    return count >= SPINNING_LEAST_COUNT && mg_clock_ms() - streak.since_ms >= SPINNING_LEAST_MS &&
           count_sleeps() - streak.sleeps_before < count / 2;
}

/* Once its handler has returned, abort ends the process without passing through us. */
static bool is_aborting(void)
{
    uint64_t frames[12];
    size_t count = mg_unwind_here(frames, MG_LENGTH(frames));
    uintptr_t function;
    for (size_t i = 0; i < count; i++)
        if (mg_cfi_find(frames[i] - 1, &function) && function == abort_code)
            return true;
    return false;
}

static void run_program_handler(const struct mg_delivery *delivery)
{
    const struct mg_signal_fault fault = fault_of(delivery);
    uint64_t digest = mg_machine_digest(delivery->context);

    /* A handler that leaves by longjmp has made progress, and leaves the count at 0. */
    uint64_t count = streak.count;
    streak.count = 0;
    mg_fault_in_hand = fault;
    enter_handler(delivery)(delivery->number, delivery->info, delivery->context);
    mg_fault_in_hand.context = NULL;

    if (fault.number == SIGABRT && is_aborting())
        report(delivery, MG_DEATH_VIA_HANDLER);
    if (is_incurable(&fault) && mg_machine_digest(delivery->context) == digest &&
        keeps_spinning(digest, count)) {
        report(delivery, MG_DEATH_REPEATING);
        take_default_action(delivery);
    }
}

/* Whether the handler is on an alternate stack only because of us. */
static bool is_on_borrowed_stack(const struct mg_delivery *delivery)
{
    if (!delivery->from_kernel || !mg_disposition_may_move(delivery->number, delivery->disposition))
        return false;
    const stack_t *stack = &delivery->context->uc_stack;
    uintptr_t start = (uintptr_t)stack->ss_sp;
    return (!(delivery->disposition->flags & SA_ONSTACK) || mg_threads_is_lent(stack)) &&
           (uintptr_t)delivery->context - start < stack->ss_size &&
           mg_machine_sp(delivery->context) - start >= stack->ss_size;
}

mg_handler_fn *mg_handler_receive(const struct mg_delivery *delivery)
{
    bool is_crash = mg_dispositions_is_crash(delivery->number);
    enum mg_handler_kind kind =
        is_crash ? mg_disposition_kind(delivery->disposition) : MG_HANDLER_PROGRAM;

    if (kind == MG_HANDLER_PROGRAM && is_on_borrowed_stack(delivery)) {
        mg_machine_move_frame(delivery);
        /* The stack is full, so the kernel could not have run the handler either. */
        if (delivery->number == SIGSEGV)
            kind = MG_HANDLER_NONE;
    }
    if (!is_crash)
        return enter_handler(delivery);
    if (kind == MG_HANDLER_PROGRAM) {
        run_program_handler(delivery);
        return NULL;
    }

    report(delivery, 0);
    if (kind == MG_HANDLER_NONE) {
        take_default_action(delivery);
        return NULL;
    }
    mg_handler_fn *handler = enter_handler(delivery);
    int saved_errno = errno;
    if (kind == MG_HANDLER_RUNTIME && mg_crash_is_watched())
        limit_runtime_handler(delivery->number);
    errno = saved_errno;
    return handler;
}
