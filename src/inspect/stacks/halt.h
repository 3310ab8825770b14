/* Stops one thread for a moment with ptrace, to read its registers. The inspector's child.

   No signal is sent, and the thread is left as it was found: running, asleep or stopped. But a
   system call that is under way sees a pending signal, so this is the last resort. */
#pragma once

#include "inspect/stacks/task.h"

/* In DWARF's numbering. */
#if defined(__x86_64__)
enum { MG_REGISTER_FP = 6, MG_REGISTER_SP = 7, MG_TASK_REGISTERS = 16, MG_REGISTER_PC = 16 };
#elif defined(__aarch64__)
enum { MG_REGISTER_FP = 29, MG_REGISTER_SP = 31, MG_TASK_REGISTERS = 32 };
#endif

struct mg_task_registers {
    uint64_t values[MG_TASK_REGISTERS], pc;
    uint64_t known; /* a bit for each of `values` */

    /* Of a thread that runs on: a copy from the stack pointer up, made at the same moment. */
    const uint64_t *stack;
    size_t stack_words;
};

struct mg_halt {
    struct mg_task task;
    struct mg_task_registers registers;
    int signal;       /* that it was about to take, or 0 */
    bool was_stopped; /* by SIGSTOP or its like */
};

enum mg_halt_result {
    MG_HALT_DONE,
    MG_HALT_DENIED,
    MG_HALT_ENDED, /* there is no such thread any more */
    MG_HALT_LOST,  /* it is still traced, and only this process's exit will free it */
};

enum mg_halt_result mg_halt_begin(struct mg_halt *halt, const struct mg_task *task);

/* After MG_HALT_DONE. Returns MG_HALT_DONE or MG_HALT_LOST. */
enum mg_halt_result mg_halt_end(const struct mg_halt *halt);
