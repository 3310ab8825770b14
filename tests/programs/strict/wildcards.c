/* Receives from MPI_ANY_SOURCE, on 3 ranks. See guilty.c for the marks. Every other call is correct.
   Each scenario has its own communicator. Rank 2 waits for a file, which MPI knows nothing of, so
   that each run is the lucky one. */
#include "scenarios.h"

static MPI_Comm comm;
static int word;

#define RECEIVE(source, tag) MPI_Recv(&word, 1, MPI_INT, source, tag, comm, IGNORE)
#define SEND(dest, tag) MPI_Send(&me, 1, MPI_INT, dest, tag, comm)

static void begin(void)
{
    if (comm)
        MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Barrier(WORLD);
}

static void let_rank_2_go(void)
{
    fclose(fopen("go", "w"));
}

static void send_in_turn(void)
{
    while (me == 2 && unlink("go") != 0)
        usleep(1000);
    SEND(0, 0);
}

static void races(void)
{
    MPI_Request requests[2];
    MPI_Status status;
    int second;

    begin();
    if (me == 0) {
        RECEIVE(MPI_ANY_SOURCE, 0); /* WILD EXPECT wildcard-race 0: took rank 1's message for MPI_ANY_SOURCE, but could have taken rank 2's */
        let_rank_2_go();
        RECEIVE(2, 0); /* LOSES */
    } else {
        send_in_turn();
    }

    /* The answer to rank 1 cannot have reached rank 2, and the status is never read. */
    begin();
    if (me == 0) {
        MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status); /* EXPECT wildcard-race 0: rank 2's with tag 0 */
        let_rank_2_go();
        SEND(1, 1);
        RECEIVE(2, 0);
    } else {
        send_in_turn();
    }
    if (me == 1)
        RECEIVE(0, 1);

    begin();
    if (me == 0) {
        MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[0]); /* EXPECT wildcard-race 0: a later MPI_Irecv */
        MPI_Irecv(&second, 1, MPI_INT, 2, 0, comm, &requests[1]);
        MPI_Wait(&requests[0], IGNORE);
        let_rank_2_go();
        MPI_Wait(&requests[1], IGNORE);
    } else {
        send_in_turn();
    }
}

static void any_order(void)
{
    begin();
    for (int i = 0; me == 0 && i < 2; i++) {
        RECEIVE(MPI_ANY_SOURCE, 0);
        RECEIVE(word, 0);
    }
    for (int i = 0; me > 0 && i < 2; i++)
        SEND(0, 0);

    /* Whichever the first takes, rank 2 has one for the second. */
    begin();
    if (me == 0) {
        RECEIVE(MPI_ANY_SOURCE, 0);
        let_rank_2_go();
        RECEIVE(2, 0);
        RECEIVE(MPI_ANY_SOURCE, 0);
    } else {
        send_in_turn();
    }
    if (me == 2)
        SEND(0, 0);
}

static void ordered(void)
{
    begin();
    if (me == 0)
        RECEIVE(MPI_ANY_SOURCE, 0);
    if (me == 1)
        SEND(0, 0);
    MPI_Barrier(WORLD);
    if (me == 0)
        RECEIVE(2, 0);
    if (me == 2)
        SEND(0, 0);

    begin();
    if (me == 0) {
        RECEIVE(MPI_ANY_SOURCE, 0);
        MPI_Sendrecv(NULL, 0, MPI_INT, 2, 1, &word, 1, MPI_INT, 2, 0, comm, IGNORE);
    } else {
        if (me == 2)
            RECEIVE(0, 1);
        SEND(0, 0);
    }

    begin();
    if (me == 0) {
        RECEIVE(MPI_ANY_SOURCE, 1);
        RECEIVE(2, 2);
        MPI_Probe(MPI_ANY_SOURCE, 0, comm, IGNORE);
        RECEIVE(2, 0);
    } else {
        SEND(0, me);
    }
    if (me == 2)
        SEND(0, 0);
    MPI_Comm_free(&comm);
    comm = 0;
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(races), SCENARIO(any_order), SCENARIO(ordered))
