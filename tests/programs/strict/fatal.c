/* Misuse that ends or stops the job, on 2 or 3 ranks: name one scenario. */
#include "scenarios.h"

static int ints[64];

static void bad_rank(void)
{
    if (me == 1)
        MPI_Send(ints, 1, MPI_INT, 9, 0, WORLD); /* BAD_RANK */
}

static void truncated(void)
{
    MPI_Request request;

    if (me == 0) {
        MPI_Send(ints, 8, MPI_INT, 1, 0, WORLD); /* SENDS_EIGHT */
    } else if (me == 1) {
        MPI_Irecv(ints, 4, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request); /* TAKES_FOUR */
        MPI_Wait(&request, IGNORE);
    }
}

static void short_scatter(void)
{
    MPI_Scatter(ints, 8, MPI_INT, ints + 32, me == 2 ? 4 : 8, MPI_INT, 0, WORLD); /* SHORT_SCATTER */
}

static void two_roots(void)
{
    MPI_Bcast(ints, 1, MPI_INT, me == 2 ? 1 : 0, WORLD); /* TWO_ROOTS */
}

static void in_place_at_leaf(void)
{
    MPI_Reduce(me == 2 ? ints + 1 : MPI_IN_PLACE, ints, 1, MPI_INT, MPI_SUM, 0, WORLD); /* AT_LEAF */
}

static void skipped_reduction(void)
{
    if (me != 1)
        MPI_Allreduce(MPI_IN_PLACE, ints, 1, MPI_INT, MPI_SUM, WORLD); /* SKIPPED_REDUCTION */
}

static void wrong_tag(void)
{
    if (me == 0)
        MPI_Send(ints, 1, MPI_INT, 1, 1, WORLD);
    else if (me == 1)
        MPI_Recv(ints, 1, MPI_INT, 0, 2, WORLD, IGNORE); /* WRONG_TAG */
}

static void after_finalize(void)
{
    MPI_Finalize(); /* FINALIZES */
    if (me == 1)
        MPI_Comm_rank(WORLD, &me); /* TOO_LATE */
    exit(0);
}

__attribute__((constructor)) static void before_init(void)
{
    if (getenv("CALL_TOO_EARLY"))
        MPI_Comm_size(WORLD, &size); /* TOO_EARLY */
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(bad_rank), SCENARIO(truncated), SCENARIO(short_scatter),
     SCENARIO(in_place_at_leaf), SCENARIO(skipped_reduction), SCENARIO(wrong_tag),
     SCENARIO(two_roots), SCENARIO(after_finalize))
