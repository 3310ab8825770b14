/* An MPI_Recv that asks for memory until it gets some, as Open MPI's free lists do. */
#include <stdlib.h>

int PMPI_Recv(void)
{
    while (!malloc(3000000000))
        continue;
    return 0;
}

int MPI_Recv(void) __attribute__((alias("PMPI_Recv")));
