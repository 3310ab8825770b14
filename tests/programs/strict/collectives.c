/* Collectives on which 3 ranks disagree, in ways that MPI survives. See guilty.c for the marks. */
#include "scenarios.h"

UNTYPED(int, ints, 64);
UNTYPED(int, more_ints, 64);
static const int displs[3] = { 0, 4, 8 };

static void regular(void)
{
    MPI_Allreduce(ints, more_ints, 1, MPI_INT, me == 2 ? MPI_MAX : MPI_SUM, WORLD); /* EXPECT collective-mismatch 2: reduces with MPI_MAX, but rank 0 with MPI_SUM */
    MPI_Bcast(ints, 4, me == 1 ? MPI_FLOAT : MPI_INT, 0, WORLD); /* EXPECT collective-mismatch 1: passes 4 MPI_FLOAT (16 bytes), but rank 0 passes 4 MPI_INT */
    MPI_Gather(ints, 1, MPI_INT, more_ints, 1, MPI_FLOAT, 1, WORLD); /* EXPECT collective-mismatch 1: but expects 1 MPI_FLOAT */
}

static void varying(void)
{
    MPI_Datatype types[3] = { MPI_INT, MPI_INT, MPI_INT };
    MPI_Datatype expected[3] = { MPI_INT, me == 2 ? MPI_FLOAT : MPI_INT, MPI_INT };
    const int ones[3] = { 1, 1, 1 };

    MPI_Gatherv(ints, 1, MPI_INT, more_ints, (int[]){ 1, 1, 2 }, displs, MPI_INT, 0, WORLD); /* EXPECT collective-mismatch 0,2: expects 2 MPI_INT (8 bytes) from rank 2, which sends 1 MPI_INT */
    MPI_Alltoallw(ints, ones, displs, types, more_ints, ones, displs, expected, WORLD); /* EXPECT collective-mismatch 1-2: expects 1 MPI_FLOAT (4 bytes) from rank 1 */
}

static void without_blocking(void)
{
    MPI_Request request;
    MPI_Comm ring;

    MPI_Iallreduce(ints, more_ints, 1, me == 0 ? MPI_FLOAT : MPI_INT, MPI_SUM, WORLD, &request); /* EXPECT collective-mismatch 0: MPI_FLOAT */
    MPI_Wait(&request, IGNORE);
    MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, (int[]){ 1 }, 1, &next, (int[]){ 1 },
                                   MPI_INFO_NULL, 0, &ring);
    MPI_Neighbor_allgather(ints, 1, me == 1 ? MPI_FLOAT : MPI_INT, more_ints, 1, MPI_INT, ring); /* EXPECT collective-mismatch 1-2: from rank 1, which sends 1 MPI_FLOAT */
    MPI_Comm_free(&ring);
}

static void between_groups(void)
{
    MPI_Comm half, inter;

    MPI_Comm_split(WORLD, me == 1, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, me == 1 ? 0 : 1, 0, &inter);
    MPI_Bcast(ints, 1, me == 2 ? MPI_FLOAT : MPI_INT, me == 1 ? MPI_ROOT : 0, inter); /* EXPECT collective-mismatch 1-2: expects 1 MPI_FLOAT (4 bytes) from rank 1 */
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(regular), SCENARIO(varying), SCENARIO(without_blocking),
     SCENARIO(between_groups))
