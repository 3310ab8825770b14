/* A correct program, for a library that fails under it. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int one = 1, sum;

    MPI_Init(&argc, &argv);
    for (int step = 0; step < 5; step++)
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* REDUCE */
    printf("sum %d\n", sum);
    MPI_Finalize();
    return 0;
}
