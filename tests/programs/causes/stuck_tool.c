/* Another PMPI tool, which never passes on the third MPI_Allreduce. */
#include <mpi.h>
#include <unistd.h>

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    static int calls;

    if (++calls == 3)
        pause();
    return PMPI_Allreduce(in, out, count, type, op, comm);
}
