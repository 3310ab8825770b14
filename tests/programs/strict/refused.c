/* Collectives that MPI refuses on one rank of 3, or on all. See guilty.c for the marks. */
#include "scenarios.h"

static void sum_up(void)
{
    int sum = 0;

    MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    EXPECT(sum == 3);
}

static void on_one_rank(void)
{
    int word = 0;
    MPI_Request request;

    if (me == 1)
        EXPECT(MPI_Bcast(&word, 1, MPI_INT, 7, WORLD)); /* EXPECT invalid-rank 1: 7 as 'root' */
    sum_up();
    if (me == 2)
        EXPECT(MPI_Ibcast(&word, -1, MPI_INT, 0, WORLD, &request)); /* EXPECT negative-count 2: -1 */
    sum_up();
    if (me == 0)
        EXPECT(MPI_Allreduce(&me, &word, 0, MPI_INT, MPI_OP_NULL, WORLD)); /* EXPECT null-handle 0: MPI_OP_NULL */
    sum_up();
}

static void on_all_ranks(void)
{
    union { int whole; float real; } word = { 0 };

    EXPECT(MPI_Bcast(&word, 1, MPI_INT, 8, WORLD)); /* EXPECT invalid-rank 0-2: 8 as 'root' */
    MPI_Bcast(&word, 1, me == 2 ? MPI_FLOAT : MPI_INT, 0, WORLD); /* EXPECT collective-mismatch 2: MPI_FLOAT */
}

/* No check objects to these calls. */
static void unforeseen(void)
{
    int words[2] = { 0 }, sums[2];
    MPI_Datatype two;

    MPI_Type_contiguous(2, MPI_INT, &two);
#ifdef OPEN_MPI
    if (me == 0)
        EXPECT(MPI_Bcast(words, 0, two, 0, WORLD));
    sum_up();
    if (me == 2)
        EXPECT(MPI_Reduce(words, sums, 0, MPI_DOUBLE, MPI_BAND, 0, WORLD));
    sum_up();
#endif
    MPI_Type_commit(&two);
    if (me == 1)
        EXPECT(MPI_Reduce(words, sums, 1, two, MPI_MAXLOC, 0, WORLD));
    sum_up();
    MPI_Type_free(&two);
}

/* Open MPI takes these calls. */
static void aliased(void)
{
#ifdef MPICH
    int words[3] = { 0 };

    /* Rank 0 has nothing to receive, and is refused like the others. */
    EXPECT(MPI_Exscan(words, words, 1, MPI_INT, MPI_SUM, WORLD));
    if (me == 1)
        EXPECT(MPI_Allgather(&words[1], 1, MPI_INT, words, 1, MPI_INT, WORLD));
    sum_up();
#endif
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(on_one_rank), SCENARIO(on_all_ranks), SCENARIO(unforeseen),
     SCENARIO(aliased))
