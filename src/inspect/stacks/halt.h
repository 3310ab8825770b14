/* Stops a running thread with ptrace, to read its registers. The inspector's child.

   A system call that the thread enters at that moment sees a pending signal, and may fail or return
   early. So this is only for a job that is about to be killed. */
#pragma once

#include "inspect/stacks/task.h"

enum mg_halt_result {
    MG_HALT_DONE,
    MG_HALT_REFUSED,
    MG_HALT_LOST, /* it is still traced, and only this process's exit will free it */
};

struct mg_halt {
    int32_t tid;
    int signal; /* that it was about to take, or 0 */
    struct mg_task_registers registers;
};

enum mg_halt_result mg_halt_begin(struct mg_halt *halt, int32_t tid);

/* After MG_HALT_DONE. Returns MG_HALT_DONE or MG_HALT_LOST. */
enum mg_halt_result mg_halt_end(const struct mg_halt *halt);
