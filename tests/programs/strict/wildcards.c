/* Receives from MPI_ANY_SOURCE, on 3 ranks. See guilty.c for the marks. Every other call is correct. */
#include "turns.h"

static int word;

#define RECEIVE(source, tag) MPI_Recv(&word, 1, MPI_INT, source, tag, comm, IGNORE)
#define SEND(dest, tag) MPI_Send(&me, 1, MPI_INT, dest, tag, comm)

static void in_a_row(void)
{
    if (begin_with_numbers()) {
        MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE); /* WILD EXPECT wildcard-race 0: took rank 1's message for MPI_ANY_SOURCE, but could have taken rank 2's */
        MPI_Recv(&word, 1, MPI_INT, 2, 0, comm, MPI_STATUS_IGNORE); /* LOSES */
        EXPECT(word == 2);
    }
}

/* The answer to rank 1 cannot have reached rank 2. */
static void only_printed(void)
{
    MPI_Status status;
    int *got = malloc(sizeof *got), last = size - 1;

    if (begin_with_numbers()) {
        MPI_Recv(got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status); /* EXPECT wildcard-race 0: rank 2's with tag 0 */
        printf("got %d from %d\n", got[0], status.MPI_SOURCE);
        SEND(1, 1);
        MPI_Recv(got, 1, MPI_INT, last, 0, comm, &status);
    }
    if (me == 1)
        RECEIVE(0, 1);
    free(got);
}

static void summed_in_a_loop(void)
{
    int part, sum = 0;

    if (!begin_with_numbers())
        return;
    for (int i = 2; i < size; i++) {
        MPI_Recv(&part, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE); /* EXPECT wildcard-race 0: a later MPI_Recv */
        sum += part;
    }
    MPI_Recv(&part, 1, MPI_INT, size - 1, 0, comm,
             MPI_STATUS_IGNORE);
    EXPECT(sum + part == 3);
}

static void posted_together(void)
{
    MPI_Request requests[2];
    int first, second;

    if (!begin_with_numbers())
        return;
    MPI_Irecv(&first, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[0]); /* EXPECT wildcard-race 0: a later MPI_Irecv */
    MPI_Irecv(&second, 1, MPI_INT, 2, 0, comm, &requests[1]);
    if (MPI_Wait(&requests[0], MPI_STATUS_IGNORE) != MPI_SUCCESS)
        abort();
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    EXPECT(first + second == 3);
}

/* Macros hide these from the monitor, so the run itself must show the race. */
#define POST(into, source, request) MPI_Irecv(into, 1, MPI_INT, source, 0, comm, request)

static void without_source_text(void)
{
    MPI_Request requests[2];
    int words[2];

    if (begin_with_numbers()) {
        POST(&words[0], MPI_ANY_SOURCE, &requests[0]); /* EXPECT wildcard-race 0: a later MPI_Irecv */
        POST(&words[1], 2, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    if (begin()) {
        RECEIVE(MPI_ANY_SOURCE, 0); /* EXPECT wildcard-race 0: a later MPI_Recv */
        RECEIVE(2, 0);
    } else {
        send_in_turn(7, 1, 0);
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
    if (begin_with_numbers()) {
        MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
        MPI_Recv(&word, 1, MPI_INT, 2, 0, comm, MPI_STATUS_IGNORE);
        RECEIVE(MPI_ANY_SOURCE, 0);
    }
    if (me == 2)
        SEND(0, 0);
}

/* All messages look the same, so only their order clears these. */
static void ordered(void)
{
    if (begin())
        RECEIVE(MPI_ANY_SOURCE, 0);
    if (me == 1)
        MPI_Send(&size, 1, MPI_INT, 0, 0, comm);
    MPI_Barrier(WORLD);
    if (me == 0)
        RECEIVE(2, 0);
    if (me == 2)
        MPI_Send(&size, 1, MPI_INT, 0, 0, comm);

    if (begin()) {
        MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
        MPI_Sendrecv(NULL, 0, MPI_INT, 2, 1, &word, 1, MPI_INT, 2, 0, comm, MPI_STATUS_IGNORE);
    } else {
        if (me == 2)
            RECEIVE(0, 1);
        MPI_Send(&size, 1, MPI_INT, 0, 0, comm);
    }

    if (begin()) {
        RECEIVE(MPI_ANY_SOURCE, 1);
        RECEIVE(2, 2);
        MPI_Probe(MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
        RECEIVE(2, 0);
    } else {
        MPI_Send(&size, 1, MPI_INT, 0, me, comm);
    }
    if (me == 2)
        MPI_Send(&size, 1, MPI_INT, 0, 0, comm);
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(in_a_row), SCENARIO(only_printed), SCENARIO(summed_in_a_loop),
     SCENARIO(posted_together), SCENARIO(without_source_text), SCENARIO(any_order),
     SCENARIO(ordered), SCENARIO(end))
