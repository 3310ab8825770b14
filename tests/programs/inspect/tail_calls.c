/* Optimised, both of synchronise's calls are jumps, and share the return address in main. */
#include <mpi.h>

static double residual;

__attribute__((noinline)) void reduce(void)
{
    MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); /* REDUCE */
}

__attribute__((noinline)) void synchronise(int rank)
{
    if (rank == 2)
        MPI_Barrier(MPI_COMM_WORLD); /* BARRIER */
    else
        reduce();
}

static inline __attribute__((always_inline)) void step(int rank)
{
    synchronise(rank); /* STEP */
}

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    step(rank); /* MAIN */
    MPI_Finalize();
    return 0;
}
