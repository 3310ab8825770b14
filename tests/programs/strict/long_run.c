/* An exchange on 2 ranks that turns unsafe only when its sends are merely being sampled. See
   guilty.c for the mark. */
#include "scenarios.h"

static void turns_unsafe(void)
{
    for (int i = 0; i < 6000; i++) {
        MPI_Request request;
        int theirs;

        if (i < 4500)
            MPI_Irecv(&theirs, 1, MPI_INT, next, 0, WORLD, &request);
        MPI_Send(&i, 1, MPI_INT, next, 0, WORLD); /* EXPECT send-buffering 0-1: with tag 0 */
        if (i >= 4500)
            MPI_Irecv(&theirs, 1, MPI_INT, next, 0, WORLD, &request);
        MPI_Wait(&request, IGNORE);
        EXPECT(theirs == i);
    }
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(turns_unsafe))
