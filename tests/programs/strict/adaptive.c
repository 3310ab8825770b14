/* Correct programs on 3 ranks that take a wildcard's message and then name another source. */
#include "scenarios.h"

static void by_the_status(void)
{
    MPI_Status status;
    int word;

    if (me == 0) {
        MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        MPI_Recv(&word, 1, MPI_INT, 3 - status.MPI_SOURCE, 0, WORLD, IGNORE);
    } else {
        MPI_Send(&me, 1, MPI_INT, 0, 0, WORLD);
    }
}

static void after_a_synchronous_send(void)
{
    int word;

    if (me == 0) {
        MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
        MPI_Recv(&word, 1, MPI_INT, 2, 0, WORLD, IGNORE);
    } else if (me == 1) {
        MPI_Ssend(&me, 1, MPI_INT, 0, 0, WORLD);
        MPI_Send(&me, 1, MPI_INT, 2, 0, WORLD);
    } else {
        MPI_Recv(&word, 1, MPI_INT, 1, 0, WORLD, IGNORE);
        MPI_Send(&me, 1, MPI_INT, 0, 0, WORLD);
    }
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(by_the_status), SCENARIO(after_a_synchronous_send))
