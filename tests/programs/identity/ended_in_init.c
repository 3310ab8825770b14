/* Ends a forked child by SIGTERM inside MPI_Init, where Open MPI asks for the name of the host. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static pid_t first_pid;

__attribute__((constructor)) static void note_first_pid(void)
{
    first_pid = getpid();
}

int gethostname(char *name, size_t bytes)
{
    if (first_pid && getpid() != first_pid) {
        signal(SIGTERM, SIG_DFL);
        raise(SIGTERM);
    }
    snprintf(name, bytes, "localhost");
    return 0;
}
