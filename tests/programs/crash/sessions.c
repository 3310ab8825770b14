/* Never calls MPI_Init. Rank 1 leaves early or errs, as the argument says; or all goes well. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int comm_rank;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "endings", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &comm_rank);
    if (comm_rank == 1 && strcmp(argv[1], "exit") == 0)
        exit(2); /* exit_LINE */
    if (comm_rank == 1 && strcmp(argv[1], "error") == 0)
        MPI_Send(&comm_rank, -1, MPI_INT, 0, 0, comm); /* error_LINE */
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    return 0;
}
