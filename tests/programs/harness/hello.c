/* Each rank introduces itself; the job ends when rank 0 has read a character. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int world_rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    printf("rank %d pid %d uid %d\n", world_rank, (int)getpid(), (int)getuid());
    fflush(stdout);
    if (world_rank == 0)
        getchar();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
