/* Reports the end of the process, once, and keeps it alive until the report is written. Signal
   handler or application thread.

   Launchers kill the whole job within milliseconds of the first death, so the other ranks must
   be looked at while this one still lives. */
#include "crash/dying.h"

#include "base/message.h"
#include "crash/capture.h"
#include "crash/crash.h"
#include "crash/machine/machine.h"
#include "crash/process.h"
#include "malloc_guard/malloc_guard.h"
#include "rank/rank.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/utsname.h>

enum {
    REPORT_WAIT_MS = 10000,
    OVERTAKING_WAIT_MS = 3000, /* outlasts a runtime's handler */
    PAUSE_MS = 10,
    STACK_BYTES = 64 << 10,
};

enum stage { STAGE_REPORTING, STAGE_HELD, STAGE_CRASHING, STAGE_OVER };

MG_THREAD_LOCAL struct mg_signal_fault mg_fault_in_hand;

/* A debugger clears it to let a held rank die. */
MG_EXPORT volatile int mpiguard_hold;

static _Atomic pid_t first_tid;
static _Atomic enum stage stage;

struct work {
    struct mg_capture capture;
    int program_errno;
    bool crashed;
};

static struct mg_record *open_record(void)
{
    return mg_crash_process.uses_mpi ? mg_rank_open() : mg_rank_open_alone();
}

static void write_and_alert(void *argument)
{
    struct work *work = argument;
    const struct mg_dying_cause *cause = work->capture.cause;
    uint64_t at_ns = mg_death_now_ns();
    work->crashed = cause->kind == MG_DEATH_SIGNAL;
    struct mg_record *record = open_record();
    if (!record)
        return;

    struct mg_death *death = &record->death;
    death->at_ns = at_ns;
    death->program_errno = work->program_errno;
    errno = work->program_errno;
    mg_malloc_note_death();
    mg_capture(&work->capture, record);
    mg_malloc_review_refusals(death, work->program_errno);

    work->crashed = death->kind == MG_DEATH_SIGNAL;
    if (work->crashed && mg_rank_options()->on_crash == MG_ON_CRASH_WAIT)
        death->flags |= MG_DEATH_HELD;
    if (!mg_crash_process.uses_mpi)
        death->flags |= MG_DEATH_NOT_A_RANK;
    __atomic_or_fetch(&death->flags, MG_DEATH_COMPLETE, __ATOMIC_RELEASE);
    mg_rank_alert(REPORT_WAIT_MS);
    if (!(death->flags & MG_DEATH_HELD))
        death->released_at_ns = mg_death_now_ns();
}

static void announce_hold(void *unused)
{
    (void)unused;
    struct utsname system = { .nodename = "this host" };
    uname(&system);
    const struct mg_record *record = mg_rank_record();
    if (record && mg_crash_process.uses_mpi)
        mg_message("rank %d is held for a debugger on %s, pid %d; there run: gdb -p %d",
                   record->header.world_rank, system.nodename, getpid(), getpid());
    else
        mg_message("held for a debugger on %s, pid %d; there run: gdb -p %d", system.nodename,
                   getpid(), getpid());
}

/* A program's alternate stack may have room for little more than the kernel's frame. */
static void call_with_room(void (*function)(void *), void *argument)
{
    static _Alignas(64) char stack[STACK_BYTES];
    mg_machine_call_on_stack(argument, function, stack + sizeof stack);
}

static void hold_for_debugger(const sigset_t *program_mask)
{
    stage = STAGE_HELD;
    mpiguard_hold = 1;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    call_with_room(announce_hold, NULL);

    /* Ctrl-C and the launcher must still be able to end it. */
    sigset_t mask = *program_mask;
    sigdelset(&mask, SIGINT);
    sigdelset(&mask, SIGTERM);
    while (mpiguard_hold)
        ppoll(NULL, 0, &(struct timespec){ .tv_nsec = 100L * 1000000 }, &mask);
}

void mg_dying_yield(void)
{
    if (!first_tid || first_tid == gettid() || !mg_crash_is_watched())
        return;
    int saved_errno = errno;
    for (int waited_ms = 0;
         stage == STAGE_HELD || (stage == STAGE_REPORTING && waited_ms < 2 * REPORT_WAIT_MS);
         waited_ms += PAUSE_MS)
        poll(NULL, 0, PAUSE_MS);
    for (int waited_ms = 0; stage == STAGE_CRASHING && waited_ms < OVERTAKING_WAIT_MS;
         waited_ms += PAUSE_MS)
        poll(NULL, 0, PAUSE_MS);
    errno = saved_errno;
}

void mg_dying_report(const struct mg_dying_cause *cause)
{
    /* Static, since it is large and a process ends only once. */
    static struct work work;
    if (!mg_crash_is_watched())
        return;

    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &mask);

    pid_t nobody = 0;
    if (atomic_compare_exchange_strong(&first_tid, &nobody, gettid())) {
        work.program_errno = saved_errno;
        work.capture.cause = cause;
        work.capture.program_mask = mask;
        getcontext(&work.capture.here);
        call_with_room(write_and_alert, &work);
        if (work.crashed && mg_rank_options()->on_crash == MG_ON_CRASH_WAIT)
            hold_for_debugger(&mask);
        stage = work.crashed ? STAGE_CRASHING : STAGE_OVER;
    } else {
        mg_dying_yield();
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

void mg_dying_forget(void)
{
    first_tid = 0;
    stage = STAGE_REPORTING;
}

void mg_crash_report_mpi(enum mg_death_kind kind, int code, uint32_t flags, const char *text)
{
    mg_dying_report(
        &(struct mg_dying_cause){ .kind = kind, .code = code, .flags = flags, .text = text });
}
