/* Preloaded, it holds up the exit of Open MPI's launcher: for good on a lock, as its own deadlock
   does, or with LINGER_S for that long, as a slow reader of its output would. With
   LINGER_WITH_CHILD it also has a living child, which may be an unguarded rank. */
#define _GNU_SOURCE
#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((destructor)) static void linger(void)
{
    const char *seconds = getenv("LINGER_S");
    sem_t never;

    if (!strstr(program_invocation_short_name, "mpirun"))
        return;
    if (seconds) {
        for (unsigned left = (unsigned)strtoul(seconds, NULL, 10); left;)
            left = sleep(left);
        fputs("the launcher's last words\n", stderr);
        return;
    }
    if (getenv("LINGER_WITH_CHILD") && fork() == 0)
        for (;;)
            pause();
    sem_init(&never, 0, 0);
    for (;;)
        sem_wait(&never);
}
