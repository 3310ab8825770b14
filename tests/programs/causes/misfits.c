/* Collectives whose arguments do not fit together, and errors that the program passes over. */
#include "../hangs/scenario.h"

static const int offsets[] = { 0, 5, 10 };
static int whole[15], mine[15];

/* Ranks 0 and 1, and rank 2. */
static MPI_Comm join_groups(void)
{
    MPI_Comm half, bridge;

    MPI_Comm_split(WORLD, me == 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, me == 2 ? 0 : 2, 0, &bridge);
    return bridge;
}

/* The root goes on into another v collective. */
static void empty_share(void)
{
    int shares[] = { 5, 0, 5 }, all[] = { 5, 5, 5 };

    late(1);
    MPI_Scatterv(whole, shares, offsets, MPI_INT, mine, guilty ? 5 : shares[me], MPI_INT, 0, WORLD); /* EMPTY_SHARE */
    MPI_Gatherv(mine, 5, MPI_INT, whole, all, offsets, MPI_INT, 0, WORLD);
}

static void empty_pair(void)
{
    int sent[] = { 1, 1, 1 }, expected[] = { 1, 1, 1 };
    MPI_Datatype types[] = { MPI_INT, MPI_INT, MPI_INT };

    sent[1] = me != 2;
    expected[2] = me != 1 || guilty;
    MPI_Alltoallw(whole, sent, (int[]){ 0, 4, 8 }, types, mine, expected, (int[]){ 0, 4, 8 }, types, WORLD); /* EMPTY_PAIR */
    MPI_Barrier(WORLD);
}

static void empty_edge(void)
{
    int sent[] = { 1, me != 0 }, expected[] = { me != 1 || guilty, 1 };
    MPI_Comm ring;

    MPI_Cart_create(WORLD, 1, (int[]){ 3 }, (int[]){ 1 }, 0, &ring);
    MPI_Comm_set_errhandler(ring, MPI_ERRORS_RETURN);
    MPI_Neighbor_alltoallv(whole, sent, offsets, MPI_INT, mine, expected, offsets, MPI_INT, ring); /* EMPTY_EDGE */
    MPI_Barrier(WORLD);
    MPI_Comm_free(&ring);
}

static void other_list(void)
{
    int shares[] = { 1, 1, guilty && me == 0 };

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Allgatherv(mine, shares[me], MPI_INT, whole, shares, offsets, MPI_INT, WORLD); /* OTHER_LIST */
    MPI_Barrier(WORLD);
}

static void wrong_root(void)
{
    int roots[] = { MPI_ROOT, MPI_PROC_NULL, guilty };
    MPI_Comm bridge = join_groups();

    late(0);
    MPI_Bcast(&value, 1, MPI_INT, roots[me], bridge); /* WRONG_ROOT */
    MPI_Barrier(WORLD);
}

static void empty_share_across(void)
{
    int shares[] = { 5, 0 };

    MPI_Scatterv(whole, shares, offsets, MPI_INT, mine, guilty || me == 0 ? 5 : 0, MPI_INT, me == 2 ? MPI_ROOT : 0, join_groups()); /* EMPTY_SHARE_ACROSS */
    MPI_Barrier(WORLD);
}

/* The correct program reads the error, and tries again. */
static void refused(void)
{
    MPI_Comm comm;

    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    int error = MPI_Allreduce(&me, &value, 1, MPI_INT, me == 1 ? MPI_OP_NULL : MPI_SUM, comm); /* REFUSED */
    late(1);
    if (error && !guilty)
        MPI_Allreduce(&me, &value, 1, MPI_INT, MPI_SUM, comm);
}

/* An error on all ranks must not end the comparison of later collectives. */
static void after_refusal(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < 3; i++)
        MPI_Bcast(&value, 1, MPI_INT, 7, WORLD);
    MPI_Allreduce(&me, &value, 1, MPI_INT, guilty && me == 2 ? MPI_MAX : MPI_SUM, WORLD); /* AFTER_REFUSAL */
}

static void truncated(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Bcast(values, guilty && me == 2 ? 1 : 3, MPI_INT, 0, WORLD); /* TRUNCATED */
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv, MPI_THREAD_SINGLE,
                         (struct scenario[]){ SCENARIO(empty_share), SCENARIO(empty_pair),
                                              SCENARIO(empty_edge), SCENARIO(other_list),
                                              SCENARIO(wrong_root),
                                              SCENARIO(empty_share_across), SCENARIO(refused),
                                              SCENARIO(after_refusal), SCENARIO(truncated), { 0 } });
}
