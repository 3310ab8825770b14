/* A serial solver with its own stand-in for MPI, and a variable with the name of a Fortran call. */
#include <stdio.h>

int mpi_comm_size = 7;

int MPI_Allreduce(const int *in, int *out)
{
    *out = -*in;
    return 0;
}

void mpi_barrier_(int *count)
{
    ++*count;
}

void solve(void)
{
    int result;

    MPI_Allreduce(&mpi_comm_size, &result);
    mpi_barrier_(&result);
    if (result != -6)
        puts("the solver has lost its stand-in");
}
