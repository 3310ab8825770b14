/* A library that finalizes MPI in its destructor, after every exit handler of the program's. */
#include <mpi.h>

int finalize_when_unloaded;

__attribute__((destructor)) static void finalize(void)
{
    if (finalize_when_unloaded)
        MPI_Finalize();
}
