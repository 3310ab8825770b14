/* Rank 1 computes for ever, and makes no system call. */
#include <mpi.h>

static volatile int converged;

static void relax(void)
{
    /* clang-format off */
    while (!converged) continue; /* SPIN */
    /* clang-format on */
}

static void solve(void)
{
    MPI_Barrier(MPI_COMM_SELF);
    relax(); /* RELAX */
}

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1)
        solve(); /* SOLVE */
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
