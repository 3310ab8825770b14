/* Before MPI_Init, rank 1 does what the argument names; with "help", all ranks leave. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int odd = atoi(getenv(getenv("PMI_RANK") ? "PMI_RANK" : "OMPI_COMM_WORLD_RANK")) == 1;

    if (strcmp(argv[1], "help") == 0)
        return 0;
    if (odd && strcmp(argv[1], "exits") == 0)
        exit(0); /* EXIT */
    if (odd && strcmp(argv[1], "blocks") == 0)
        pause(); /* BLOCK */
    if (odd && strcmp(argv[1], "vanishes") == 0)
        execlp("true", "true", (char *)NULL);
    MPI_Init(&argc, &argv);
    return MPI_Finalize();
}
