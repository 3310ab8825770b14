/* Fills the crash slot for the calling thread. Signal handler, with all signals blocked.

   Unwinding may take the loader's lock, the MPI call's arguments are pointers that a wild store may
   have reached, and /proc needs descriptors. So the work is done by a short-lived process that
   shares this one's memory but not its descriptors. If that hangs or faults, the slot keeps what
   was written so far and the rank goes on to die as it would have. */
#include "crash/capture.h"

#include "crash/dispositions.h"
#include "crash/machine/machine.h"
#include "crash/process.h"
#include "crash/threads.h"
#include "rank/loader/dynamic.h"
#include "rank/maps.h"
#include "rank/python/python.h"
#include "rank/unwind/unwind.h"

#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { HELPER_STACK_BYTES = 96 << 10, HELPER_LIMIT_MS = 2000, SPARE_DESCRIPTORS = 3 };
enum { MOST_HANDLER_FRAMES = 256 };

/* Where glibc leaves the words of a failed assertion or of malloc's complaint. */
static struct abort_message {
    unsigned bytes;
    char text[];
} * *abort_message;

struct task {
    const struct mg_capture *capture;
    struct mg_record *record;
    struct mg_signal_fault in_hand;
};

void mg_capture_prepare(void)
{
    abort_message = mg_dynamic_first_symbol("__abort_msg");
}

static void note_abort_message(struct mg_death *death)
{
    if (abort_message && *abort_message && mg_maps_can_read((uintptr_t)*abort_message))
        snprintf(death->text, sizeof death->text, "%.512s", (*abort_message)->text);
}

static void note_memory_fault(struct mg_death *death, const struct mg_signal_fault *fault)
{
    if (fault->code != SI_KERNEL) {
        death->access = mg_machine_access(fault->context, fault->address);
        mg_maps_find(fault->address, &death->below, &death->within, &death->above);
    }

    /* With SI_KERNEL there is no address, as when another signal's frame did not fit. */
    uintptr_t address = fault->code == SI_KERNEL ? fault->sp - MINSIGSTKSZ : fault->address;
    if (fault->number == SIGSEGV && !mg_maps_can_write(address))
        mg_threads_note_overflow(death, address, fault->sp);
}

static void note_signal(struct mg_death *death, const struct mg_signal_fault *fault)
{
    death->signal = fault->number;
    death->code = fault->code;
    death->address = fault->address;
    death->sender_pid = fault->sender_pid == mg_crash_process.pid ? 0 : fault->sender_pid;
    death->kind = MG_DEATH_SIGNAL;
}

static void note_cause(struct mg_death *death, const struct mg_signal_fault *fault)
{
    if (death->sender_pid)
        return;
    if ((fault->number == SIGSEGV || fault->number == SIGBUS) && fault->code > 0)
        note_memory_fault(death, fault);
    else if (fault->number == SIGABRT)
        note_abort_message(death);
}

/* Stores one frame at a time. `interrupted` says that the context is a signal's. */
static void note_frames(struct mg_death *death, const ucontext_t *context, bool interrupted)
{
    struct mg_cursor cursor = { mg_machine_registers(context), .interrupted = interrupted };
    if (interrupted && !mg_maps_can_read(cursor.registers.pc) && !mg_unwind_step(&cursor))
        return;
    uint32_t count = 0;
    do {
        death->frames[count] = mg_unwind_address(&cursor);
        death->frame_count = ++count;
    } while (count < MG_DEATH_FRAMES && mg_unwind_step(&cursor));
}

struct trail {
    bool passed_handler; /* the thread is in some signal handler */
    bool reached_fault;  /* it is in the one for this very fault */
};

static struct trail search_stack(const ucontext_t *here, const struct mg_signal_fault *fault)
{
    struct trail trail = { 0 };
    struct mg_cursor cursor = { .registers = mg_machine_registers(here) };
    for (int depth = 0;
         depth < MOST_HANDLER_FRAMES && !trail.reached_fault && mg_unwind_step(&cursor); depth++) {
        trail.passed_handler |= cursor.interrupted;
        trail.reached_fault = fault->context && cursor.registers.pc == fault->pc &&
                              cursor.registers.values[MG_MACHINE_SP] == fault->sp;
    }
    return trail;
}

/* Which signal's handler the thread is in: a handler runs with its own signal blocked. */
static int signal_being_handled(const sigset_t *mask)
{
    static const int candidates[] = { SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM };
    for (size_t i = 0; i < MG_LENGTH(candidates); i++) {
        struct sigaction action;
        if (sigismember(mask, candidates[i]) &&
            mg_dispositions_raw(candidates[i], NULL, &action) == 0 &&
            action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
            return candidates[i];
    }
    return 0;
}

/* If a handler of the program's is bringing the end about, its signal is the cause. To exit on a
   broken pipe or at a CPU limit is an orderly choice, though, and stays an exit. Returns the fault
   to report, or null. */
static const struct mg_signal_fault *trace_to_handler(const struct task *task)
{
    const struct mg_signal_fault *own = task->capture->cause->fault, *in_hand = &task->in_hand;
    if (own && !in_hand->context)
        return own;

    struct mg_death *death = &task->record->death;
    struct trail trail = search_stack(&task->capture->here, in_hand);
    if (trail.reached_fault &&
        (own || (in_hand->number != SIGPIPE && in_hand->number != SIGXCPU))) {
        death->flags |= MG_DEATH_VIA_HANDLER;
        note_signal(death, in_hand);
        return in_hand;
    }
    if (trail.reached_fault)
        death->signal = in_hand->number;
    else if (!own && trail.passed_handler)
        death->signal = signal_being_handled(&task->capture->program_mask);
    return own;
}

static void investigate(void *argument)
{
    const struct task *task = argument;
    struct mg_death *death = &task->record->death;
    const struct mg_signal_fault *fault = trace_to_handler(task);
    if (fault)
        note_cause(death, fault);
    note_frames(death, fault ? fault->context : &task->capture->here, fault != NULL);
    mg_mpi_call_note(task->record, fault ? fault->sp : mg_machine_sp(&task->capture->here));
    death->frame_count =
        (uint32_t)mg_python_splice(death->frames, death->frame_count, MG_DEATH_FRAMES);
}

static int run_helper(void *task)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);

    /* Unlike 0, a limit of 1 also stops a core dump that would go to a pipe. */
    struct rlimit limit = { 1, 1 };
    if (setrlimit(RLIMIT_CORE, &limit) != 0)
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });

    /* The rank may have used up its descriptors. */
    for (int fd = 0; fd < SPARE_DESCRIPTORS; fd++)
        syscall(SYS_close, fd);
    investigate(task);
    return 0;
}

static void await_helper(pid_t helper)
{
    for (int waited_ms = 0; waited_ms < HELPER_LIMIT_MS; waited_ms++) {
        if (waitpid(helper, NULL, WNOHANG | __WALL) != 0)
            return;
        poll(NULL, 0, 1);
    }
    kill(helper, SIGKILL);
}

void mg_capture(const struct mg_capture *capture, struct mg_record *record)
{
    static _Alignas(64) char stack[HELPER_STACK_BYTES];
    static struct task task;
    task = (struct task){ .capture = capture, .record = record, .in_hand = mg_fault_in_hand };

    const struct mg_dying_cause *cause = capture->cause;
    struct mg_death *death = &record->death;
    death->tid = (uint32_t)gettid();
    death->flags |= cause->flags | (gettid() == getpid() ? MG_DEATH_MAIN_THREAD : 0);
    death->code = cause->code;
    death->descriptor = -1;
    prctl(PR_GET_NAME, death->thread_name, 0, 0, 0);
    if (cause->text)
        snprintf(death->text, sizeof death->text, "%s", cause->text);
    death->kind = cause->kind;
    if (cause->fault) {
        note_signal(death, cause->fault);
        death->frames[0] = cause->fault->pc + 1;
        death->frame_count = 1;
        if (death->signal == SIGPIPE && !death->sender_pid)
            mg_descriptor_note(death, mg_machine_syscall_argument(cause->fault->context));
    }

    /* With no signal for its exit, the helper is invisible to the program's own waits. Valgrind
       and the sanitizers do not support such a process. */
    bool can_clone = !mg_under_valgrind && !mg_crash_process.under_sanitizer;
    pid_t helper =
        can_clone ? clone(run_helper, stack + sizeof stack, CLONE_VM | CLONE_UNTRACED, &task) : -1;
    if (helper > 0)
        await_helper(helper);
    else
        mg_machine_call_on_stack(&task, investigate, stack + sizeof stack);
}
