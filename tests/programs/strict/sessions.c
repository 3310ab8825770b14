/* Uses MPI through a session alone, correctly but for one rank that is out of range. */
#include <mpi.h>
#include <stdio.h>

int main(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int me, theirs;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &me);
    MPI_Sendrecv(&me, 1, MPI_INT, 1 - me, 0, &theirs, 1, MPI_INT, 1 - me, 0, comm, MPI_STATUS_IGNORE);
    MPI_Send(&me, 1, MPI_INT, me ? 2 : MPI_PROC_NULL, 0, comm); /* EXPECT invalid-rank 1: 2 as 'dest' */
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    if (me == 0 && theirs == 1)
        puts("OK");
    return 0;
}
