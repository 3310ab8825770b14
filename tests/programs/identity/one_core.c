/* Binds each rank to the first core that it may use, and keeps it busy until a file exists. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    cpu_set_t cores;
    int first = 0;

    MPI_Init(&argc, &argv);
    sched_getaffinity(0, sizeof cores, &cores);
    while (!CPU_ISSET(first, &cores))
        first++;
    CPU_ZERO(&cores);
    CPU_SET(first, &cores);
    sched_setaffinity(0, sizeof cores, &cores);
    puts("bound");
    fflush(stdout);
    while (access(argv[1], F_OK) != 0)
        continue;
    return MPI_Finalize();
}
