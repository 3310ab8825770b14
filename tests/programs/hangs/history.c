/* Loops in which rank 1 departs from its habit once. See scenario.h. */
#include "scenario.h"

enum { STEPS = 50, ODD_STEP = 40 };

static bool departs(int step)
{
    if (step == ODD_STEP)
        late(1);
    return guilty && me == 1 && step == ODD_STEP;
}

/* The receiver takes the next step's message instead, so the hang comes only at the end. */
static void dropped_send(void)
{
    for (int step = 0; step < STEPS; step++) {
        bool skips = departs(step);
        MPI_Request request;

        MPI_Irecv(&value, 1, MPI_INT, left, 1, WORLD, &request);
        if (!skips)
            MPI_Send(&me, 1, MPI_INT, right, 1, WORLD); /* DROPPED_SEND */
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void truncated(void)
{
    for (int step = 0; step < STEPS; step++) {
        bool skips = departs(step);

        if (me == 1 && !skips)
            MPI_Send(&value, 1, MPI_INT, 2, 2, WORLD); /* TRUNCATED */
        if (me == 1)
            MPI_Send(values, 3, MPI_INT, 2, 2, WORLD); /* TOO_LONG */
        if (me == 2) {
            MPI_Recv(&value, 1, MPI_INT, 1, 2, WORLD, MPI_STATUS_IGNORE); /* TOO_SHORT */
            MPI_Recv(values, 3, MPI_INT, 1, 2, WORLD, MPI_STATUS_IGNORE);
        }
        MPI_Barrier(WORLD);
    }
}

static void wildcard(void)
{
    for (int step = 0; step < STEPS; step++) {
        bool skips = departs(step);

        for (int i = 0; me == 0 && i < 2; i++)
            MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 100 + step, WORLD, MPI_STATUS_IGNORE);
        if (me != 0 && !skips)
            MPI_Send(&me, 1, MPI_INT, 0, 100 + step, WORLD); /* WILDCARD */
        MPI_Barrier(WORLD);
    }
}

/* With two members there is no majority. */
static void extra_collective(void)
{
    MPI_Comm pair;

    MPI_Comm_split(WORLD, me == 0, me, &pair);
    for (int step = 0; step < STEPS; step++) {
        if (departs(step))
            MPI_Barrier(pair); /* EXTRA_COLLECTIVE */
        MPI_Allreduce(&me, &value, 1, MPI_INT, MPI_SUM, pair);
    }
    MPI_Comm_free(&pair);
}

static void wrong_tag(void)
{
    for (int step = 0; step < STEPS; step++) {
        int tag = departs(step) ? 97 : 96;

        if (me == 1)
            MPI_Send(&me, 1, MPI_INT, 0, tag, WORLD); /* WRONG_TAG */
        if (me == 0)
            MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 96, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario all[] = {
        SCENARIO(dropped_send),     SCENARIO(truncated), SCENARIO(wildcard),
        SCENARIO(extra_collective), SCENARIO(wrong_tag), { 0 },
    };
    return run_scenarios(argc, argv, MPI_THREAD_SINGLE, all);
}
