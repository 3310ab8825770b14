/* Makes Open MPI's polling loops sleep, so that hundreds of ranks can start on a few cores. */
#include <sched.h>
#include <time.h>
#include <unistd.h>

enum { NAP_US = 20000 };

int usleep(useconds_t us)
{
    long longer_us = us < NAP_US ? NAP_US : us;

    return nanosleep(&(struct timespec){ longer_us / 1000000, longer_us % 1000000 * 1000 }, NULL);
}

int sched_yield(void)
{
    return usleep(0);
}
