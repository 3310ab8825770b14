/* Three ranks call MPI_Gather, which test_call_table.py has made the newest row of the table.
   The argument says what rank 2 does wrong. */
#include <mpi.h>
#include <string.h>

int main(int argc, char **argv)
{
    int world_rank, one = 1, all[3];

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    const char *fault = world_rank == 2 ? argv[1] : "";
    MPI_Datatype type = strcmp(fault, "type") == 0 ? MPI_FLOAT : MPI_INT;

    /* Correct, since the receive arguments mean nothing outside the root. */
    MPI_Gather(&one, 1, MPI_INT, world_rank ? NULL : all, world_rank ? -1 : 1, MPI_INT, 0,
               MPI_COMM_WORLD);

    if (strcmp(fault, "absent") == 0)
        MPI_Recv(&one, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Gather(&one, 1, type, all, 1, MPI_INT, 0, MPI_COMM_WORLD); /* GATHERS */
    MPI_Finalize();
    return 0;
}
