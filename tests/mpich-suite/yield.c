/* Preloaded into bare and guarded runs alike. MPICH spins while it waits, so a test with more ranks
 * than there are cores takes minutes. This gives up the core whenever UCX has nothing to do. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

typedef unsigned progress_function(void *worker);

progress_function ucp_worker_progress;
static progress_function *next;

__attribute__((constructor)) static void find_next(void)
{
    next = (progress_function *)dlsym(RTLD_NEXT, "ucp_worker_progress");
}

unsigned ucp_worker_progress(void *worker)
{
    unsigned events = next(worker);
    if (events == 0)
        sched_yield();
    return events;
}
