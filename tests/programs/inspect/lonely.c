/* Waits for a message from itself: the smallest job that leaves a report. */
#include <mpi.h>

static void await_reply(void)
{
    MPI_Recv(0, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* WAIT */
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    await_reply();
    return MPI_Finalize();
}
