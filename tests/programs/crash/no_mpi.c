/* Has nothing to do with MPI. Shows which signals the kernel would hand it, and then crashes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile int *volatile nowhere;

int main(void)
{
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "SigCgt", 6) == 0)
            fputs(line, stdout);
    fflush(stdout);
    *nowhere = 1; /* FAULT */
    return 0;
}
