/* Code that deadlocks under some MPI library, on 3 ranks. See guilty.c for the marks. Rank 2 only
   waits for the others, and must not be blamed. */
#include "scenarios.h"

static void head_to_head(void)
{
    for (int i = 0; i < 1000; i++) {
        int theirs = -1, sum = 0;

        if (me < 2) {
            MPI_Send(&i, 1, MPI_INT, 1 - me, 0, WORLD); /* EXPECT send-buffering 0-1: relies on MPI to buffer 1 MPI_INT */
            MPI_Recv(&theirs, 1, MPI_INT, 1 - me, 0, WORLD, IGNORE);
            EXPECT(theirs == i);
        }
        if (i == 0)
            MPI_Reduce(&theirs, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD);
    }
}

static void wait_before_receive(void)
{
    int value = me, theirs = -1;
    MPI_Request request;

    if (me == 2)
        return;
    MPI_Isend(&value, 1, MPI_INT, 1 - me, 1, WORLD, &request); /* EXPECT send-buffering 0-1: with tag 1 */
    MPI_Wait(&request, IGNORE);
    value = -1;
    MPI_Recv(&theirs, 1, MPI_INT, 1 - me, 1, WORLD, IGNORE);
    EXPECT(theirs == 1 - me);
}

static void broadcast_before_send(void)
{
    int value = me == 0 ? 7 : 0, token = 0;

    if (me == 1)
        MPI_Recv(&token, 1, MPI_INT, 0, 2, WORLD, IGNORE);
    if (me == 0)
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD); /* EXPECT collective-order 0: relies on returning before all ranks have entered */
    else
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
    if (me == 0)
        MPI_Ssend(&token, 1, MPI_INT, 1, 2, WORLD);
    EXPECT(value == 7);
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(head_to_head), SCENARIO(wait_before_receive),
     SCENARIO(broadcast_before_send))
