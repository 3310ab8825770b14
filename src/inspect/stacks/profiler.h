/* Gets a running thread's registers and stack from the kernel's profiler. The inspector's child.

   A timer interrupt copies them. The thread is not stopped and no signal becomes pending, so no
   system call of its can be cut short. */
#pragma once

#include "inspect/stacks/task.h"

struct mg_profiler {
    int fd;
    struct perf_event_mmap_page *ring;
};

/* Requests one sample. Returns false if the host does not allow perf_event_open. */
bool mg_profiler_open(struct mg_profiler *profiler, int32_t tid);

/* Returns false while the thread has not run for long enough. The copy of the stack lasts until the
   profiler is closed. */
bool mg_profiler_read(const struct mg_profiler *profiler, struct mg_task_registers *registers);

/* Does nothing if it is not open. */
void mg_profiler_close(struct mg_profiler *profiler);
