/* Communicators of each kind, made after MPI has refused calls on one rank of 3. Messages on them
   can be compared only if all members have the same id. See guilty.c for the marks. */
#include "scenarios.h"

/* Rank 0 sends an integer to rank 1. This returns true on rank 1, which then receives it. */
static int is_sent_to_me(MPI_Comm comm, int dest)
{
    if (me == 0)
        MPI_Send(&me, 1, MPI_INT, dest, 0, comm);
    return me == 1;
}

static void after_refusals(void)
{
    MPI_Comm copy, part, few, side, inter, merged;
    MPI_Group all;
    float real = 0;

    if (me == 1)
        EXPECT(MPI_Bcast(&real, 1, MPI_FLOAT, 7, WORLD)); /* EXPECT invalid-rank 1: 7 as 'root' */
    if (me == 0)
        EXPECT(MPI_Comm_create(WORLD, MPI_GROUP_NULL, &part)); /* EXPECT null-handle 0: MPI_GROUP_NULL */

    MPI_Comm_dup(WORLD, &copy);
    if (is_sent_to_me(copy, 1))
        MPI_Recv(&real, 1, MPI_FLOAT, 0, 0, copy, MPI_STATUS_IGNORE); /* EXPECT type-mismatch 1: rank 0 sent 1 MPI_INT */

    MPI_Comm_split(WORLD, me == 2, -me, &part);
    if (is_sent_to_me(part, 0))
        MPI_Recv(&real, 1, MPI_FLOAT, 1, 0, part, MPI_STATUS_IGNORE); /* EXPECT type-mismatch 1: rank 0 sent 1 MPI_INT */

    MPI_Comm_group(WORLD, &all);
    MPI_Comm_create_group(WORLD, all, 0, &few);
    if (is_sent_to_me(few, 1))
        MPI_Recv(&real, 1, MPI_FLOAT, 0, 0, few, MPI_STATUS_IGNORE); /* EXPECT type-mismatch 1: rank 0 sent 1 MPI_INT */

    MPI_Comm_split(WORLD, me > 0, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, me == 0, 0, &inter);
    if (is_sent_to_me(inter, 0))
        MPI_Recv(&real, 1, MPI_FLOAT, 0, 0, inter, MPI_STATUS_IGNORE); /* EXPECT type-mismatch 1: rank 0 sent 1 MPI_INT */

    MPI_Intercomm_merge(inter, me > 0, &merged);
    if (is_sent_to_me(merged, 1))
        MPI_Recv(&real, 1, MPI_FLOAT, 0, 0, merged, MPI_STATUS_IGNORE); /* EXPECT type-mismatch 1: rank 0 sent 1 MPI_INT */

    MPI_Comm *made[] = { &copy, &part, &few, &side, &inter, &merged };

    for (size_t i = 0; i < sizeof made / sizeof *made; i++)
        MPI_Comm_free(made[i]);
    MPI_Group_free(&all);
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(after_refusals))
