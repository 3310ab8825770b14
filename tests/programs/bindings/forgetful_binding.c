/* A Fortran binding of MPI_BCAST that forgets to translate MPI_BOTTOM. */
#include <mpi.h>

void mpi_bcast_(void *buffer, const MPI_Fint *count, const MPI_Fint *datatype, const MPI_Fint *root,
                const MPI_Fint *comm, MPI_Fint *ierror)
{
    *ierror = PMPI_Bcast(buffer, *count, MPI_Type_f2c(*datatype), *root, MPI_Comm_f2c(*comm));
}
