/* A crash. The last rank has no right neighbour, so its halo pointer is null. It reads through that
   pointer anyway. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static double right_flux(const double *halo, double edge)
{
    return halo[0] - edge; /* the bug */
}

int main(int argc, char **argv)
{
    int world_rank, world_size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);

    double *halo = world_rank + 1 < world_size ? calloc(1, sizeof *halo) : NULL;
    double flux = right_flux(halo, 1.0), total = 0;
    MPI_Allreduce(&flux, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (world_rank == 0)
        printf("total flux %g\n", total);

    free(halo);
    MPI_Finalize();
    return 0;
}
