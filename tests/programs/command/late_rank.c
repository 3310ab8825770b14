/* A correct program in which rank 1 joins the barrier only once the named file exists. */
#include <mpi.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int world_rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    while (world_rank == 1 && access(argv[1], F_OK) != 0)
        usleep(20000);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
