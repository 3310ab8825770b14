/* A profiling layer that stands in for a failing network: the third MPI_Allreduce
   takes STALL_S seconds, or for ever. */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    static int calls;

    if (++calls == 3 && getenv("STALL_S"))
        sleep((unsigned)atoi(getenv("STALL_S")));
    while (calls == 3 && !getenv("STALL_S"))
        pause();
    return PMPI_Allreduce(in, out, count, type, op, comm);
}
