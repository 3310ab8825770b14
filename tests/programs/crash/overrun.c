/* Writes past a heap block, which only a memory checker notices; or with an argument, faults. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    volatile char *block = argc > 1 ? NULL : malloc(20);
    block[20] = 1; /* OVERRUN */
    free((void *)block);
    MPI_Finalize();
    puts("finished");
    return 0;
}
