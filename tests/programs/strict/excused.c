/* A mismatch in a collective that has no added wait, on 2 ranks. The root is through before the
   other rank starts. If that one waited for the root to explain, the job would run out of time. */
#include "scenarios.h"

#define FOUR_TIMES(call) (call, call, call, call)

/* So many lines that the record cannot name them all. */
static void disagree_nowhere(void)
{
    FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(MPI_Barrier(MPI_COMM_SELF))));
}

static void disagree(void)
{
    union { int whole; float real; } value = { 0 };

    while (me == 1 && unlink("through") != 0)
        usleep(1000);
    for (int i = 0; i < 20; i++)
        MPI_Bcast(&value, 1, me ? MPI_FLOAT : MPI_INT, 0, WORLD); /* DIFFERS */
    if (me == 0)
        fclose(fopen("through", "w"));
    while (me == 0 && unlink("done") != 0)
        usleep(1000);
    if (me == 1)
        fclose(fopen("done", "w"));
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(disagree_nowhere), SCENARIO(disagree))
