/* Reads past a large block, for a memory checker to find. */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    volatile char *block = malloc(1 << 20); /* OVERRUN_BLOCK */
    MPI_Finalize();
    block[0] = block[1 << 20];
    return 0;
}
