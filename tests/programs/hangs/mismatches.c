/* Collectives on which the ranks disagree and get away with it, and correct look-alikes whose
   arguments differ as MPI allows. See scenario.h. */
#include "scenario.h"

static void reduction(void)
{
    for (int step = 0; step < 100; step++) {
        MPI_Op op = guilty && me == 2 && step == 3 ? MPI_MIN : MPI_SUM;
        MPI_Allreduce(&me, &value, 1, MPI_INT, op, WORLD); /* REDUCTION */
    }
}

static void root(void)
{
    MPI_Bcast(values, 0, MPI_INT, guilty && me == 1 ? 1 : 0, WORLD); /* ROOT */
}

static void datatype(void)
{
    MPI_Datatype type = me != 1 ? MPI_INT : guilty ? MPI_FLOAT : MPI_2INT;

    MPI_Bcast(values, type == MPI_2INT ? 1 : 2, type, 0, WORLD); /* DATATYPE */
}

static void bytes(void)
{
    int count = me != 2 ? 2 : guilty ? 12 : 8;

    MPI_Bcast(values, count, me == 2 ? MPI_BYTE : MPI_INT, 0, WORLD); /* BYTES */
}

static void old_size(void)
{
    for (int step = 0; step < 100; step++) {
        int count = guilty && me == 2 && step == 3 ? 2 : 1;
        MPI_Bcast(values, count, MPI_INT, 0, WORLD); /* OLD_SIZE */
    }
}

static void pairwise(void)
{
    const int counts[] = { 1, guilty ? 2 : 1, 1 }, offsets[] = { 0, 2, 4 };
    int gathered[6];

    MPI_Gatherv(&me, 1, MPI_INT, gathered, counts, offsets, MPI_INT, 0, WORLD); /* PAIRWISE */
}

static void root_alone(void)
{
    if (me == 0 || !guilty)
        MPI_Bcast(values, 1, MPI_INT, 0, WORLD); /* ROOT_ALONE */
}

static void packed(void)
{
    int position = 0;

    MPI_Pack(values, 3, MPI_INT, outgoing, 64, &position, WORLD);
    if (me == 0)
        MPI_Bcast(outgoing, position, MPI_PACKED, 0, WORLD);
    else
        MPI_Bcast(values, 3, MPI_INT, 0, WORLD);
    MPI_Gather(me ? (void *)&me : MPI_IN_PLACE, me ? 1 : 77, me ? MPI_INT : MPI_DOUBLE, values, 1,
               MPI_INT, 0, WORLD);
}

/* The job goes on, so only samples of running ranks can show it. */
static void while_running(void)
{
    for (long step = 0; guilty || step < 300; step++) {
        MPI_Op op = guilty && me == 1 && step == 3 ? MPI_PROD : MPI_SUM;
        MPI_Reduce(&me, &value, 1, MPI_INT, op, 0, WORLD); /* WHILE_RUNNING */
        usleep(1000);
        if (step % 50 == 0)
            MPI_Barrier(WORLD);
    }
}

/* Rank 1 makes a call that it has often made, but not in its turn. */
static void repeated_turn(void)
{
    for (int step = 0; step < 30; step++) {
        MPI_Op op = step % 2 || (guilty && me == 1 && step == 20) ? MPI_MAX : MPI_SUM;
        MPI_Allreduce(&me, &value, 1, MPI_INT, op, WORLD); /* REPEATED_TURN */
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(reduction), SCENARIO(root),       SCENARIO(datatype), SCENARIO(bytes),
        SCENARIO(old_size),  SCENARIO(pairwise),   SCENARIO(packed),   SCENARIO(root_alone),
        SCENARIO(while_running), SCENARIO(repeated_turn), { 0 },
    };
    return run_scenarios(argc, argv, MPI_THREAD_SINGLE, scenarios);
}
