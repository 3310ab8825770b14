/* Decides whether any thread of a rank could start an MPI call while some wait in one. The
   inspector's child.

   A thread that sleeps on a futex of its own process, with no time limit, wakes only when another
   thread of that process acts. If at one moment every thread is asleep like that, or in an MPI
   call, or MPI's own, then none can act before one of those calls returns. A signal handler may
   post a semaphore or wake a bare futex, though. So only pools, locks and joins count.

   An OpenMP worker may spin instead of sleeping. It has no work if no thread is in a parallel
   region, since all tasks end with their region. */
#pragma once

#include "inspect/stacks/unwind.h"

struct mg_census_entry {
    struct mg_task task; /* as it was before its stack was read */
    enum mg_hold hold;
    int32_t holder; /* of its lock, if that is known */
    bool joins;     /* it waits for the end of that thread */
    bool spins;     /* in an OpenMP pool */
    bool in_region; /* it is the master of a parallel region, or may be */
};

struct mg_census {
    MG_LIST(struct mg_census_entry) all;
};

/* Sets the entry's `hold` and `holder`, for a thread outside MPI with this exact stack. */
void mg_census_judge(struct mg_target *target, const struct mg_native_stack *stack,
                     struct mg_census_entry *entry);

/* Whether a thread with this stack may be the master of a parallel region. */
bool mg_census_is_in_region(struct mg_target *target, const struct mg_native_stack *stack);

/* The threads were judged one after the other. This takes back each hold that did not last until
   now, and returns false if the process has a thread that is not in the census. */
bool mg_census_confirm(struct mg_census *census, int32_t pid);
