/* With the argument "greedy", rank 1 takes memory until it is killed. Otherwise it takes a little. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STEP_BYTES = 8 << 20 };

static char *volatile block;

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0;; step++) {
        if (rank == 1 && (step == 0 || strcmp(argv[1], "greedy") == 0))
            memset(block = malloc(STEP_BYTES), 1, STEP_BYTES);
        if (step == 20)
            puts("ready"), fflush(stdout);
        usleep(100000);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}
