/* A deadlock. A rank that has lost all its particles has nothing to add to the total, so it returns
   early, and so skips a collective that every rank must join. */
#include <mpi.h>
#include <stdio.h>

static double global_mass(int particles)
{
    double own = 1.5 * particles, total = 0;
    if (particles == 0)
        return 0; /* the bug */
    MPI_Allreduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return total;
}

int main(int argc, char **argv)
{
    int world_rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);

    int particles = world_rank == 2 ? 8 : 100;
    for (int step = 1; step <= 20; step++) {
        particles--;
        double mass = global_mass(particles);
        if (world_rank == 0)
            printf("step %d: mass %g\n", step, mass);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
