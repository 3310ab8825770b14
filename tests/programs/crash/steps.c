/* Runs until it is ended: healthy, or with "late" as the argument, waiting for its last rank. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int world_rank, world_size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    for (int step = 0;; step++) {
        MPI_Barrier(MPI_COMM_WORLD); /* STEP */
        if (step == 20 && world_rank == 0) {
            puts("running");
            fflush(stdout);
        }
        while (step == 20 && argc > 1 && world_rank == world_size - 1)
            pause();
        usleep(5000);
    }
}
