/* Another PMPI tool, with the habits of real ones: it asks MPI about the arguments, answers one
   call itself, and works after it has forwarded another. With SYNCHRONIZES it also adds a barrier.
 */
#include <mpi.h>

static long bytes;

int MPI_Comm_rank(MPI_Comm comm, int *rank)
{
    static int world_rank = -1;

    if (comm != MPI_COMM_WORLD)
        return PMPI_Comm_rank(comm, rank);
    if (world_rank < 0)
        PMPI_Comm_rank(comm, &world_rank);
    *rank = world_rank;
    return MPI_SUCCESS;
}

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    int rank, size;

    MPI_Comm_rank(comm, &rank);
    MPI_Type_size(type, &size);
#ifdef SYNCHRONIZES
    PMPI_Barrier(comm);
#endif
    int result = PMPI_Allreduce(in, out, count, type, op, comm);
    __atomic_fetch_add(&bytes, (long)count * size, __ATOMIC_RELAXED);
    return result;
}
