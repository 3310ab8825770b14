/* The inspector's only use of ptrace. The inspector's child. */
#include "inspect/stacks/halt.h"

#include "base/clock.h"
#include "inspect/stacks/syscalls.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>

/* A runnable thread must get a CPU in order to stop, which on a crowded host takes a while. */
enum { HALT_WAIT_MS = 2000, RESTOP_WAIT_MS = 500, FIRST_NAP_NS = 20000, LONGEST_NAP_NS = 2000000 };

/* Returns false once the deadline has passed. */
static bool nap(long *nap_ns, uint64_t deadline_ms)
{
    nanosleep(&(struct timespec){ .tv_nsec = *nap_ns }, NULL);
    *nap_ns = *nap_ns < LONGEST_NAP_NS ? 2 * *nap_ns : *nap_ns;
    return mg_clock_ms() < deadline_ms;
}

/* With WNOWAIT a signal that the thread stopped for is still delivered if we are killed. */
static bool await_stop(int32_t tid, siginfo_t *event)
{
    uint64_t deadline_ms = mg_clock_ms() + HALT_WAIT_MS;
    long nap_ns = FIRST_NAP_NS;

    do {
        event->si_pid = 0;
        if (waitid(P_PID, (id_t)tid, event, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0)
            return false;
        if (event->si_pid != 0)
            return event->si_code == CLD_TRAPPED;
    } while (nap(&nap_ns, deadline_ms));
    return false;
}

static bool move_registers(enum __ptrace_request request, int32_t tid, struct user_regs_struct *raw)
{
    struct iovec set = { raw, sizeof *raw };

    return ptrace(request, tid, (void *)NT_PRSTATUS, &set) == 0;
}

#if defined(__x86_64__)
static void take_registers(struct mg_halt *halt, struct user_regs_struct *raw)
{
    /* The kernel's own code for "start again, unless a signal handler runs first". */
    enum { ERESTARTNOHAND = 514 };

    halt->registers = (struct mg_task_registers){
        .values = { raw->rax, raw->rdx, raw->rcx, raw->rbx, raw->rsi, raw->rdi, raw->rbp, raw->rsp,
                    raw->r8, raw->r9, raw->r10, raw->r11, raw->r12, raw->r13, raw->r14, raw->r15 },
        .pc = raw->rip,
    };

    /* The thread entered a call such as epoll_wait after we had looked, and we made it fail. */
    if (!halt->was_stopped && (long)raw->rax == -EINTR &&
        mg_syscalls_can_repeat((long)raw->orig_rax)) {
        raw->rax = (unsigned long long)-ERESTARTNOHAND;
        move_registers(PTRACE_SETREGSET, halt->task.tid, raw);
    }
}
#elif defined(__aarch64__)
static void take_registers(struct mg_halt *halt, struct user_regs_struct *raw)
{
    memcpy(halt->registers.values, raw->regs, sizeof raw->regs);
    halt->registers.values[MG_REGISTER_SP] = raw->sp;
    halt->registers.pc = raw->pc;
}
#endif

enum mg_halt_result mg_halt_begin(struct mg_halt *halt, const struct mg_task *task)
{
    struct user_regs_struct raw;
    siginfo_t event;

    *halt = (struct mg_halt){ .task = *task };
    if (ptrace(PTRACE_SEIZE, task->tid, NULL, NULL) != 0) {
        struct mg_task now;
        return mg_task_read(&now, task->pid, task->tid) ? MG_HALT_DENIED : MG_HALT_ENDED;
    }
    if (ptrace(PTRACE_INTERRUPT, task->tid, NULL, NULL) != 0 || !await_stop(task->tid, &event) ||
        !move_registers(PTRACE_GETREGSET, task->tid, &raw))
        return MG_HALT_LOST;

    int signal = event.si_status & 0xff;
    if (event.si_status >> 8 == PTRACE_EVENT_STOP)
        halt->was_stopped = signal != SIGTRAP;
    else
        halt->signal = signal;
    take_registers(halt, &raw);
    halt->registers.known = (UINT64_C(1) << MG_TASK_REGISTERS) - 1;
    return MG_HALT_DONE;
}

enum mg_halt_result mg_halt_end(const struct mg_halt *halt)
{
    uint64_t deadline_ms = mg_clock_ms() + RESTOP_WAIT_MS;
    long nap_ns = FIRST_NAP_NS;
    struct mg_task now;

    if (ptrace(PTRACE_DETACH, halt->task.tid, NULL, (void *)(intptr_t)halt->signal) != 0)
        return MG_HALT_LOST;

    /* A stopped thread is woken to stop again, and the monitor must not take that for a SIGCONT. */
    while (halt->was_stopped && mg_task_read(&now, halt->task.pid, halt->task.tid) &&
           now.state == 'R')
        if (!nap(&nap_ns, deadline_ms))
            break;
    return MG_HALT_DONE;
}
