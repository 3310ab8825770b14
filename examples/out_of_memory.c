/* A failed allocation that looks like a crash. Rank 0 allocates the whole grid, which is more than
   its limit allows, and does not check the result. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#define GIB ((size_t)1 << 30)

int main(int argc, char **argv)
{
    int world_rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);

    /* A batch system would do this, as `ulimit -v`. */
    setrlimit(RLIMIT_AS, &(struct rlimit){ 2 * GIB, 2 * GIB });

    size_t cells = world_rank == 0 ? GIB : 1024;
    double *grid = malloc(cells * sizeof *grid); /* the bug */
    grid[0] = 1.0;
    MPI_Bcast(grid, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    printf("rank %d starts from %g\n", world_rank, grid[0]);

    free(grid);
    MPI_Finalize();
    return 0;
}
