/* Stand-ins for MPI functions that nothing in the process defines. Application thread.

   MPI is not initialised and cannot be. A caller that checks no result is rank 0 of 1. */
#include "preload/absent.h"

#include "record/calls.h"

#include <time.h>

/* Only success has the same value in every ABI. */
enum { SUCCESS = 0, FAILURE = 1 };

static int fail(void)
{
    return FAILURE;
}

static int answer_no(int *flag)
{
    *flag = 0;
    return SUCCESS;
}

static int first_rank(void *comm, int *comm_rank)
{
    (void)comm;
    *comm_rank = 0;
    return FAILURE;
}

static int one_rank(void *comm, int *size)
{
    (void)comm;
    *size = 1;
    return FAILURE;
}

static double seconds(const struct timespec *time)
{
    return (double)time->tv_sec + 1e-9 * (double)time->tv_nsec;
}

static double wall_time(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return seconds(&now);
}

static double wall_tick(void)
{
    struct timespec tick;

    clock_getres(CLOCK_MONOTONIC, &tick);
    return seconds(&tick);
}

void *mg_absent_stand_in(unsigned call)
{
    switch (call) {
    case MG_CALL_Initialized:
    case MG_CALL_Finalized:
        return answer_no;
    case MG_CALL_Comm_rank:
        return first_rank;
    case MG_CALL_Comm_size:
        return one_rank;
    case MG_CALL_Wtime:
        return wall_time;
    case MG_CALL_Wtick:
        return wall_tick;
    default:
        return fail;
    }
}
