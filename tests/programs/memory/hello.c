/* Correct: the least that a job can do. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
    puts("OK");
    MPI_Finalize();
    return 0;
}
