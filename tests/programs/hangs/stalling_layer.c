/* Stands in for a failing network: the library's third MPI_Allreduce takes STALL_S seconds, or for
   ever. */
#include "replace.h"

#include <mpi.h>
#include <stdlib.h>

static int allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op,
                     MPI_Comm comm)
{
    static int calls;

    if (++calls == 3 && getenv("STALL_S"))
        sleep((unsigned)atoi(getenv("STALL_S")));
    while (calls == 3 && !getenv("STALL_S"))
        pause();
    return PMPI_Reduce(in, out, count, type, op, 0, comm) || PMPI_Bcast(out, count, type, 0, comm);
}

__attribute__((constructor)) static void start(void)
{
    replace("PMPI_Allreduce", allreduce);
}
