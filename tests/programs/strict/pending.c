/* The buffers of pending operations, arguments and NaN, on 2 ranks. See guilty.c for the marks.
   Every other call is correct. */
#include "scenarios.h"

#include <math.h>
#include <sys/resource.h>

static int ints[64], more_ints[64];

static void send_to_next(int value, int count, int tag)
{
    int values[8] = { value, value, value, value, value, value, value, value };

    MPI_Send(values, count, MPI_INT, next, tag, WORLD);
}

static void written_receives(void)
{
    int *large = calloc(1 << 18, sizeof *large), *freed = malloc(8), ghost = 1;
    MPI_Request request;

    MPI_Irecv(&ghost, 1, MPI_INT, previous, 0, WORLD, &request); /* CHANGES_GHOST EXPECT receive-buffer-changed 0-1: 1 MPI_INT (4 bytes) changed */
    ghost = 2;
    MPI_Barrier(WORLD);
    send_to_next(7, 1, 0);
    MPI_Wait(&request, IGNORE); /* COMPLETES_GHOST */
    EXPECT(ghost == 7);

    MPI_Irecv(large, 1 << 18, MPI_INT, previous, 0, WORLD, &request); /* EXPECT receive-buffer-changed 0-1: changed */
    send_to_next(7, 8, 0);
    MPI_Barrier(WORLD);
    large[3] = 1;
    MPI_Wait(&request, IGNORE);

    MPI_Irecv(freed, 2, MPI_INT, previous, 0, WORLD, &request); /* EXPECT receive-buffer-changed 0-1: freed */
    free(freed);
    freed = malloc(8);
    send_to_next(7, 2, 0);
    MPI_Wait(&request, IGNORE);
    free(freed);

    MPI_Recv_init(&ghost, 1, MPI_INT, previous, 0, WORLD, &request); /* EXPECT receive-buffer-changed 0-1: changed */
    for (int turn = 0; turn < 3; turn++) {
        ghost = -1;
        MPI_Start(&request);
        ghost -= turn == 2;
        send_to_next(turn, 1, 0);
        MPI_Wait(&request, IGNORE);
        EXPECT(ghost == turn);
    }
    MPI_Request_free(&request);
    free(large);
}

/* Each way of receiving leaves exactly what MPI would have left. */
static void untouched_receives(void)
{
    MPI_Datatype column;
    MPI_Request request;
    MPI_Message message;
    int done = 0;

    for (int i = 0; i < 8; i++)
        ints[i] = -i;
    MPI_Irecv(ints, 8, MPI_INT, previous, 0, WORLD, &request);
    send_to_next(5, 3, 0);
    while (!done)
        MPI_Request_get_status(request, &done, IGNORE);
    EXPECT(ints[2] == 5 && ints[3] == -3);
    ints[0] = 9;
    MPI_Wait(&request, IGNORE);
    EXPECT(ints[0] == 9);

    MPI_Type_vector(4, 1, 2, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Irecv(ints, 1, column, previous, 0, WORLD, &request);
    MPI_Type_free(&column);
    ints[1] = 11;
    send_to_next(6, 3, 0);
    MPI_Wait(&request, IGNORE);
    EXPECT(ints[0] == 6 && ints[1] == 11 && ints[4] == 6 && ints[6] == -6);

    MPI_Isend(ints, 1, MPI_INT, next, 0, WORLD, &request);
    MPI_Mprobe(previous, 0, WORLD, &message, IGNORE);
    MPI_Request second;
    MPI_Imrecv(more_ints, 1, MPI_INT, &message, &second);
    MPI_Wait(&second, IGNORE);
    MPI_Wait(&request, IGNORE);
    EXPECT(more_ints[0] == 6);

    MPI_Irecv(ints, 1, MPI_INT, previous, 99, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Request_free(&request);
    ints[0] = 12;
    MPI_Barrier(WORLD);
    EXPECT(ints[0] == 12);
}

static size_t mapped_bytes(void)
{
    FILE *file = fopen("/proc/self/statm", "r");
    size_t pages = 0;

    EXPECT(fscanf(file, "%zu", &pages) == 1);
    fclose(file);
    return pages * (size_t)getpagesize();
}

/* A pending receive must not use up what a limit leaves for the program. */
static void receive_under_a_limit(void)
{
    enum { BYTES = 24 << 20 };
    char *into = malloc(BYTES), *more;
    struct rlimit before;
    MPI_Request request;

    getrlimit(RLIMIT_AS, &before);
    setrlimit(RLIMIT_AS, &(struct rlimit){ mapped_bytes() + 4 * BYTES, before.rlim_max });
    MPI_Irecv(into, BYTES, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
    EXPECT(more = malloc(5 * BYTES / 2));
    setrlimit(RLIMIT_AS, &before);
    MPI_Send(more, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, IGNORE);
    free(more);
    free(into);
}

static void freed_receive(void)
{
    MPI_Request request;

    MPI_Irecv(ints, 1, MPI_INT, previous, 0, WORLD, &request);
    MPI_Request_free(&request); /* WARNING EXPECT freed-receive 0-1: an active MPI_Irecv */
    send_to_next(21, 1, 0);
    MPI_Sendrecv(NULL, 0, MPI_INT, next, 0, NULL, 0, MPI_INT, previous, 0, WORLD, IGNORE);
    EXPECT(ints[0] == 21);
}

static void reused(void)
{
    MPI_Request requests[2];

    MPI_Irecv(ints, 2, MPI_INT, previous, 0, WORLD, &requests[0]); /* STILL_PENDING */
    MPI_Send(&ints[1], 2, MPI_INT, next, 0, WORLD); /* SENDS_ON EXPECT buffer-in-use 0-1: pending MPI_Irecv has yet to write */
    MPI_Wait(&requests[0], IGNORE);

    MPI_Issend(ints, 2, MPI_INT, next, 0, WORLD, &requests[0]);
    MPI_Issend(ints, 2, MPI_INT, next, 1, WORLD, &requests[1]);
    MPI_Recv(&ints[2], 2, MPI_INT, previous, 0, WORLD, IGNORE);
    MPI_Recv(ints, 2, MPI_INT, previous, 1, WORLD, IGNORE); /* EXPECT buffer-in-use 0-1: pending MPI_Issend may still read */
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void varying_collectives(void)
{
    int counts[2] = { 2, 2 }, displs[2] = { 4, 0 }, offsets[2] = { 0, 16 };
    MPI_Datatype types[2] = { MPI_INT, MPI_INT };
    MPI_Request request;

    ints[0] = ints[4] = me;
    MPI_Ialltoallv(ints, counts, displs, MPI_INT, more_ints, counts, displs, MPI_INT, WORLD, &request);
    ints[2]++;
    more_ints[2] = 31;
    MPI_Wait(&request, IGNORE);
    EXPECT(more_ints[4] == 0 && more_ints[0] == 1 && more_ints[2] == 31);

    MPI_Ialltoallv(ints, counts, displs, MPI_INT, more_ints, counts, displs, MPI_INT, WORLD, &request); /* EXPECT send-buffer-changed 0-1: changed */
    ints[1]++;
    MPI_Wait(&request, IGNORE);
    MPI_Ialltoallw(ints, counts, offsets, types, more_ints, counts, offsets, types, WORLD, &request); /* EXPECT receive-buffer-changed 0-1: changed */
    more_ints[5] = -1;
    MPI_Wait(&request, IGNORE);
    MPI_Iallgatherv(ints, 2, MPI_INT, more_ints, counts, displs, MPI_INT, WORLD, &request);
    MPI_Bcast(more_ints, 1, MPI_INT, 0, MPI_COMM_SELF); /* EXPECT buffer-in-use 0-1: pending MPI_Iallgatherv */
    MPI_Wait(&request, IGNORE);

    ints[me] = me + 5;
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_INT, ints, 1, MPI_INT, WORLD, &request); /* EXPECT receive-buffer-changed 0-1: changed */
    ints[next] = -1;
    MPI_Wait(&request, IGNORE);
    EXPECT(ints[0] == 5 && ints[1] == 6);

    ints[0] = me + 1;
    MPI_Iallreduce(MPI_IN_PLACE, ints, 1, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, IGNORE);
    EXPECT(ints[0] == 3);
}

static void receive_as(MPI_Datatype type, int count, int is_guilty)
{
    MPI_Type_commit(&type);
    if (is_guilty == 1)
        MPI_Sendrecv(ints, 4, MPI_INT, next, 0, more_ints, count, type, previous, 0, WORLD, IGNORE); /* THREE_TYPES EXPECT overlapping-type 0-1: 'recvbuf' twice */
    else
        MPI_Sendrecv(ints, 4, MPI_INT, next, 0, more_ints, count, type, previous, 0, WORLD, IGNORE);
    MPI_Sendrecv(ints, count, type, next, 0, more_ints, 64, MPI_INT, previous, 0, WORLD, IGNORE);
    MPI_Type_free(&type);
}

static void overlapping_types(void)
{
    int counts[2] = { 2, 2 }, displs[2] = { 1, 0 };
    MPI_Datatype type, column;

    MPI_Type_vector(2, 2, 1, MPI_INT, &type);
    receive_as(type, 1, 1);
    MPI_Type_indexed(3, (int[]){ 2, 1, 1 }, (int[]){ 0, 9, 1 }, MPI_INT, &type);
    receive_as(type, 1, 1);
    MPI_Type_vector(2, 1, 4, MPI_INT, &column);
    MPI_Type_create_resized(column, 0, sizeof(int), &type);
    receive_as(type, 4, 0);
    MPI_Type_create_resized(column, 0, 4 * sizeof(int), &type);
    receive_as(type, 2, 1);
    MPI_Type_free(&column);
    MPI_Gatherv(ints, 2, MPI_INT, more_ints, counts, displs, MPI_INT, 0, WORLD); /* EXPECT overlapping-type 0: its blocks overlap */
}

static void arguments(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm comm;
    int count;

    MPI_Comm_rank(WORLD, NULL); /* EXPECT invalid-argument 0-1: null pointer as 'rank' */
    MPI_Test(&request, NULL, IGNORE); /* EXPECT invalid-argument 0-1: null pointer as 'flag' */
    MPI_Waitsome(0, NULL, &count, NULL, MPI_STATUSES_IGNORE);
    MPI_Comm_split(WORLD, MPI_UNDEFINED, 0, &comm);
    MPI_Comm_split(WORLD, -7, 0, &comm); /* EXPECT invalid-argument 0-1: -7 as 'color' */
    if (comm != MPI_COMM_NULL)
        MPI_Comm_free(&comm);
}

static void ignore_nan(void *in, void *inout, int *count, MPI_Datatype *type)
{
    *(double *)inout = fmax(*(double *)in, *(double *)inout);
}

/* Only the first counts, although rank 0 passes it on. */
static void not_a_number(void)
{
    double values[3] = { INFINITY, 0, 0 }, sums[3], missing = NAN;
    MPI_Op op;

    MPI_Op_create(ignore_nan, 1, &op);
    MPI_Allreduce(&missing, sums, 1, MPI_DOUBLE, op, WORLD);
    MPI_Op_free(&op);
    MPI_Bcast(&missing, 1, MPI_DOUBLE, 0, WORLD);
    for (int turn = 0; turn < 4; turn++) {
        values[2] = me == 1 && turn == 2 ? missing : values[2];
        MPI_Allreduce(values, sums, 3, MPI_DOUBLE, MPI_SUM, WORLD); /* WARNING EXPECT nan 1: into MPI_SUM, at element 2 of 3 */
        values[2] = sums[2];
    }
    MPI_Allreduce(MPI_IN_PLACE, values, 3, MPI_DOUBLE, MPI_MAX, WORLD);
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(written_receives), SCENARIO(untouched_receives),
     SCENARIO(receive_under_a_limit), SCENARIO(freed_receive),
     SCENARIO(reused), SCENARIO(varying_collectives),
     SCENARIO(overlapping_types), SCENARIO(arguments), SCENARIO(not_a_number))
