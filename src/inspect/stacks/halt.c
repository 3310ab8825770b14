/* The inspector's only use of ptrace. The inspector's child. */
#include "inspect/stacks/halt.h"

#include "base/clock.h"

#include <elf.h>
#include <poll.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

/* A runnable thread must get a CPU in order to stop, which on a crowded host takes a while. */
enum { HALT_WAIT_MS = 2000 };

/* With WNOWAIT a signal that the thread stopped for is still delivered if we are killed. */
static bool await_stop(int32_t tid, siginfo_t *event)
{
    for (uint64_t end_ms = mg_clock_ms() + HALT_WAIT_MS; mg_clock_ms() < end_ms; poll(NULL, 0, 1)) {
        event->si_pid = 0;
        if (waitid(P_PID, (id_t)tid, event, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0)
            return false;
        if (event->si_pid != 0)
            return event->si_code == CLD_TRAPPED;
    }
    return false;
}

static struct mg_task_registers renumber(const struct user_regs_struct *raw)
{
#if defined(__x86_64__)
    struct mg_task_registers registers = {
        .values = { raw->rax, raw->rdx, raw->rcx, raw->rbx, raw->rsi, raw->rdi, raw->rbp, raw->rsp,
                    raw->r8, raw->r9, raw->r10, raw->r11, raw->r12, raw->r13, raw->r14, raw->r15 },
        .pc = raw->rip,
    };
#elif defined(__aarch64__)
    struct mg_task_registers registers = { .values[MG_REGISTER_SP] = raw->sp, .pc = raw->pc };
    memcpy(registers.values, raw->regs, sizeof raw->regs);
#endif
    registers.known = (UINT64_C(1) << MG_TASK_REGISTERS) - 1;
    return registers;
}

enum mg_halt_result mg_halt_begin(struct mg_halt *halt, int32_t tid)
{
    struct user_regs_struct raw;
    siginfo_t event;

    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0)
        return MG_HALT_REFUSED;
    if (ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) != 0 || !await_stop(tid, &event) ||
        ptrace(PTRACE_GETREGSET, tid, (void *)NT_PRSTATUS, &(struct iovec){ &raw, sizeof raw }))
        return MG_HALT_LOST;

    bool takes_signal = event.si_status >> 8 != PTRACE_EVENT_STOP;
    *halt = (struct mg_halt){ tid, takes_signal ? event.si_status & 0xff : 0, renumber(&raw) };
    return MG_HALT_DONE;
}

enum mg_halt_result mg_halt_end(const struct mg_halt *halt)
{
    long failed = ptrace(PTRACE_DETACH, halt->tid, NULL, (void *)(intptr_t)halt->signal);

    return failed ? MG_HALT_LOST : MG_HALT_DONE;
}
