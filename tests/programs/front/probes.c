/* A serial program that uses MPI only if it is there and running. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int MPI_Initialized(int *flag) __attribute__((weak));

int main(void)
{
    int (*finalized)(int *) = dlsym(RTLD_DEFAULT, "MPI_Finalized");
    int running = 0, ended = 0;

    if (MPI_Initialized && (running = 1, MPI_Initialized(&running) != 0))
        return 1;
    if (finalized && (ended = 1, finalized(&ended) != 0))
        return 1;
    printf("running %d ended %d\n", running, ended);
    return 0;
}
