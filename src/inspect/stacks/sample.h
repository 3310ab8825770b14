/* Gets a running thread's registers and stack from the kernel's profiler. The inspector's child.

   A timer interrupt copies them. The thread is not stopped and no signal becomes pending, so no
   system call of its can be cut short. */
#ifndef MG_INSPECT_STACKS_SAMPLE_H
#define MG_INSPECT_STACKS_SAMPLE_H

#include "inspect/stacks/halt.h"

struct mg_sampler {
    int fd;
    struct perf_event_mmap_page *ring;
};

/* Orders one sample. Returns false if the host does not allow perf_event_open. */
bool mg_sampler_open(struct mg_sampler *sampler, int32_t tid);

/* Returns false while the thread has not run for long enough. The copy of the stack lasts until the
   sampler is closed. */
bool mg_sampler_read(const struct mg_sampler *sampler, struct mg_task_registers *registers);

/* Does nothing if it is not open. */
void mg_sampler_close(struct mg_sampler *sampler);

#endif
