/* usage: overrun BYTES [aligned]. Reads past a block, for a memory checker to find. */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    size_t bytes = strtoul(argv[1], NULL, 10);
    void *start = NULL;

    MPI_Init(&argc, &argv);
    if (argc == 2)
        start = malloc(bytes);                  /* OVERRUN_BLOCK */
    else if (posix_memalign(&start, 64, bytes)) /* OVERRUN_ALIGNED */
        return 1;
    MPI_Finalize();

    volatile char *block = start;
    block[0] = block[bytes];
    return 0;
}
