/* The smallest healthy job. With an argument, its ranks make calls at leisure for that many
   seconds, and rank 0 says when they have all begun. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    long seconds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    int world_rank, value = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (seconds > 0 && world_rank == 0) {
        puts("running");
        fflush(stdout);
    }
    for (long step = 0; step < 20 * seconds; step++) {
        MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_SELF);
        usleep(50000);
    }
    return MPI_Finalize();
}
