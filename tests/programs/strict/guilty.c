/* Misuse that a job survives, on 2 ranks. A comment "EXPECT check culprits: words" marks each line
   that must be reported, and no other may be. */
#include "scenarios.h"

#include <pthread.h>

UNTYPED(int, ints, 64);
UNTYPED(int, more_ints, 64);
UNTYPED(double, doubles, 64);

static void handles(void)
{
    MPI_Datatype type, copy;
    MPI_Group group, group_copy;
    MPI_Comm comm, comm_copy;
    MPI_Request request;
    int number;

    MPI_Comm_size(MPI_COMM_NULL, &number); /* EXPECT null-handle 0-1: MPI_COMM_NULL as 'comm' */
    MPI_Send(ints, 1, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, WORLD); /* EXPECT null-handle 0-1: MPI_DATATYPE_NULL */
    MPI_Reduce_local(ints, more_ints, 1, MPI_INT, MPI_OP_NULL); /* EXPECT null-handle 0-1: MPI_OP_NULL */

    MPI_Type_contiguous(2, MPI_INT, &type); /* MAKES_TYPE */
    MPI_Send(ints, 1, type, MPI_PROC_NULL, 0, WORLD); /* EXPECT uncommitted-type 0-1: 'datatype' */
    MPI_Type_commit(&type);

    /* The request keeps both objects in memory, so MPI survives the use of the copies. */
    MPI_Comm_dup(WORLD, &comm);
    MPI_Recv_init(ints, 1, type, next, 0, comm, &request);
    copy = type;
    comm_copy = comm;
    MPI_Type_free(&type); /* FREES_TYPE */
    MPI_Comm_free(&comm);
    MPI_Type_size(copy, &number);      /* EXPECT freed-handle 0-1: datatype in 'datatype' after MPI_Type_free */
    MPI_Comm_rank(comm_copy, &number); /* EXPECT freed-handle 0-1: after MPI_Comm_free */
    MPI_Request_free(&request);
    MPI_Cancel(&request); /* EXPECT null-handle 0-1: MPI_REQUEST_NULL */

    MPI_Comm_group(WORLD, &group);
    group_copy = group;
    MPI_Group_free(&group);
    MPI_Group_size(group_copy, &number); /* EXPECT freed-handle 0-1: group */
}

static void values(void)
{
    int counts[2] = { 1, -4 }, displs[2] = { 0, 1 };
    MPI_Datatype type;

    for (int i = 0; i < 1000; i++)
        MPI_Send(ints, -1, MPI_INT, next, 0, WORLD); /* REPEATED EXPECT negative-count 0-1: -1 as 'count' */
    MPI_Allgatherv(ints, 1, MPI_INT, more_ints, counts, displs, MPI_DATATYPE_NULL, WORLD); /* EXPECT negative-count 0-1: -4 as 'recvcounts[1]' */
    MPI_Type_vector(-2, 1, 1, MPI_INT, &type); /* EXPECT negative-count 0-1: -2 as 'count' */
    if (me == 1)
        MPI_Send(ints, 1, MPI_INT, 2, 0, WORLD); /* EXPECT invalid-rank 1: 2 as 'dest', but the ranks of its communicator run from 0 to 1 */
    MPI_Recv(ints, 1, MPI_INT, -7, 0, WORLD, IGNORE); /* EXPECT invalid-rank 0-1: -7 as 'source' */
    MPI_Bcast(ints, 1, MPI_INT, 5, WORLD);            /* EXPECT invalid-rank 0-1: 5 as 'root' */
    MPI_Send(ints, 1, MPI_INT, next, -3, WORLD);      /* EXPECT invalid-tag 0-1: -3 as 'tag' */
    MPI_Send(NULL, 3, MPI_INT, next, 1, WORLD);       /* EXPECT null-buffer 0-1: 'buf' for 3 MPI_INT */
}

static void reductions(void)
{
    char letters[2] = "a";

    MPI_Allreduce(doubles, doubles + 1, 1, MPI_DOUBLE, MPI_BAND, WORLD); /* EXPECT invalid-reduction 0-1: MPI_BAND to MPI_DOUBLE */
    MPI_Allreduce(ints, more_ints, 1, MPI_INT, MPI_MAXLOC, WORLD); /* EXPECT invalid-reduction 0-1: MPI_MAXLOC to MPI_INT */
    MPI_Allreduce(letters, letters + 1, 1, MPI_CHAR, MPI_MAX, WORLD); /* WARNING EXPECT invalid-reduction 0-1: MPI_CHAR */
}

static void aliasing(void)
{
    MPI_Sendrecv(ints, 4, MPI_INT, next, 2, ints + 3, 4, MPI_INT, previous, 2, WORLD, IGNORE); /* EXPECT aliased-buffers 0-1: overlapping memory */
    MPI_Allreduce(ints, ints, 4, MPI_INT, MPI_SUM, WORLD); /* EXPECT aliased-buffers 0-1: the same buffer as 'sendbuf' and 'recvbuf' */
    MPI_Reduce_scatter(ints, ints + 1, (int[]){ 1, 1 }, MPI_INT, MPI_SUM, WORLD); /* EXPECT aliased-buffers 0-1: overlapping memory */
    MPI_Allreduce(ints, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD); /* EXPECT in-place 0-1: 'recvbuf' */
}

static void signatures(void)
{
    MPI_Datatype mixed, parts[2] = { MPI_INT, MPI_DOUBLE };
    MPI_Aint offsets[2] = { 0, 8 };
    MPI_Request requests[2];
    MPI_Message message;

    MPI_Type_create_struct(2, (int[]){ 1, 1 }, offsets, parts, &mixed);
    MPI_Type_commit(&mixed);
    if (me == 0) {
        MPI_Send(ints, 2, MPI_INT, 1, 3, WORLD); /* SENDS_INTS */
        MPI_Send(ints, 8, MPI_INT, 1, 3, WORLD);
        MPI_Send(ints, 1, MPI_FLOAT, 1, 3, WORLD);
        MPI_Send(ints, 2, MPI_INT, 1, 3, WORLD);
        MPI_Send(ints, 2, MPI_INT, 1, 3, WORLD);
        MPI_Send(ints, 2, MPI_INT, 1, 3, WORLD);
        MPI_Send(doubles, 1, MPI_DOUBLE, 1, 3, WORLD);
        MPI_Send(ints, 2, MPI_INT, 1, 3, WORLD);
    } else {
        MPI_Recv(doubles, 4, MPI_DOUBLE, 0, 3, WORLD, IGNORE); /* READS_DOUBLES EXPECT type-mismatch 1: expects 4 MPI_DOUBLE (32 bytes), but rank 0 sent 2 MPI_INT */
        MPI_Recv(ints, 4, MPI_INT, 0, 3, WORLD, IGNORE); /* EXPECT truncation 1: has room for 4 MPI_INT (16 bytes), but rank 0 sent 8 */
        MPI_Recv(doubles, 2, mixed, 0, 3, WORLD, IGNORE); /* EXPECT type-mismatch 1: mixed types */
        MPI_Recv(ints, 8, MPI_BYTE, 0, 3, WORLD, IGNORE); /* WARNING EXPECT byte-mismatch 1: MPI_BYTE */
        MPI_Mprobe(0, MPI_ANY_TAG, WORLD, &message, IGNORE);
        MPI_Mrecv(ints, 2, MPI_FLOAT, &message, IGNORE); /* EXPECT type-mismatch 1: MPI_FLOAT */

        /* The wildcard gets the first message, whichever is waited for first. */
        MPI_Irecv(doubles, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 3, WORLD, &requests[0]); /* EXPECT type-mismatch 1: sent 2 MPI_INT */
        MPI_Irecv(doubles + 1, 1, MPI_DOUBLE, 0, 3, WORLD, &requests[1]);
        MPI_Wait(&requests[1], IGNORE);
        MPI_Wait(&requests[0], IGNORE);
        MPI_Recv_init(ints, 2, MPI_UNSIGNED, 0, 3, WORLD, &requests[0]); /* EXPECT type-mismatch 1: MPI_UNSIGNED */
        MPI_Start(&requests[0]);
        MPI_Wait(&requests[0], IGNORE);
        MPI_Request_free(&requests[0]);
    }
    MPI_Type_free(&mixed);
}

/* The sender's repeats are told in groups, and only the receiver changes. */
static void late_in_a_run(void)
{
    for (int i = 0; i < 40; i++) {
        if (me == 0)
            MPI_Send(ints, 1, MPI_INT, 1, 10, WORLD);
        else
            MPI_Recv(ints, 1, i % 19 == 18 ? MPI_FLOAT : MPI_INT, 0, 10, WORLD, IGNORE); /* TWICE_IN_A_RUN EXPECT type-mismatch 1: with tag 10 */
    }
}

/* More memos than a mailbox holds are sent before any is read, and the rest while they are. One
   that got out of order would be held against the wrong message. */
static void backlog(void)
{
    enum { COUNT = 1200 };
    static MPI_Request requests[COUNT];

    for (int i = 0; i < COUNT; i++) {
        MPI_Datatype type = i % 3 ? MPI_INT : MPI_FLOAT;

        if (me == 0 && i == COUNT / 2)
            MPI_Send(NULL, 0, MPI_INT, 1, 12, WORLD);
        if (me == 1 && i == 0)
            MPI_Recv(NULL, 0, MPI_INT, 0, 12, WORLD, IGNORE);
        if (me == 0)
            MPI_Isend(ints, 1, type, 1, 11, WORLD, &requests[i]);
        else
            MPI_Recv(ints, 1, i % 400 == 399 ? MPI_UNSIGNED : type, 0, 11, WORLD, IGNORE); /* THRICE_IN_A_BACKLOG EXPECT type-mismatch 1: MPI_UNSIGNED */
    }
    MPI_Waitall(me == 0 ? COUNT : 0, requests, MPI_STATUSES_IGNORE);
}

static void changed_buffers(void)
{
    MPI_Datatype strided;
    MPI_Request request;
    int *block = calloc(1 << 20, sizeof *block);

    MPI_Type_vector(4, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    if (me == 0) {
        MPI_Isend(ints, 1, strided, 1, 4, WORLD, &request); /* EXPECT send-buffer-changed 0: 4 MPI_INT (16 bytes) changed */
        ints[6]++;
        MPI_Wait(&request, IGNORE);
        MPI_Isend(block, 4, MPI_INT, 1, 4, WORLD, &request); /* EXPECT send-buffer-changed 0: freed */
        free(block);
        MPI_Wait(&request, IGNORE);
    } else {
        MPI_Recv(ints, 4, MPI_INT, 0, 4, WORLD, IGNORE);
        MPI_Recv(ints, 4, MPI_INT, 0, 4, WORLD, IGNORE);
        free(block);
    }
    MPI_Iallreduce(ints, more_ints, 4, MPI_INT, MPI_SUM, WORLD, &request); /* EXPECT send-buffer-changed 1: changed */
    ints[0] += me;
    MPI_Wait(&request, IGNORE);
    MPI_Type_free(&strided);
}

static void overlaps(void)
{
    MPI_Datatype strided;
    MPI_Request requests[4];

    MPI_Type_vector(4, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Irecv(ints, 4, MPI_INT, previous, 5, WORLD, &requests[0]); /* FIRST_RECEIVE */
    MPI_Irecv(ints + 3, 4, MPI_INT, previous, 5, WORLD, &requests[1]); /* SECOND_RECEIVE EXPECT overlapping-receives 0-1: pending MPI_Irecv */
    MPI_Irecv(ints + 20, 1, strided, previous, 5, WORLD, &requests[2]);
    MPI_Irecv(ints + 16, 1, strided, previous, 5, WORLD, &requests[3]); /* EXPECT overlapping-receives 0-1: from byte 16 */
    for (int i = 0; i < 4; i++)
        MPI_Send(more_ints, 4, MPI_INT, next, 5, WORLD);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    MPI_Type_free(&strided);
}

/* The allocator rounds 20 bytes up to 24, so nothing is harmed. */
static void overruns(void)
{
    int *block = malloc(5 * sizeof *block); /* ALLOCATES */

    memset(block, 0, 5 * sizeof *block);
    if (me == 0)
        MPI_Send(block + 1, 5, MPI_INT, 1, 6, WORLD); /* READS_PAST EXPECT buffer-overrun 0: 4 bytes past a heap block of 20 bytes */
    else
        MPI_Recv(block, 6, MPI_INT, 0, 6, WORLD, IGNORE); /* EXPECT buffer-overrun 1: may write 6 MPI_INT */
    MPI_Allgather(ints, 3, MPI_INT, block, 3, MPI_INT, WORLD); /* EXPECT buffer-overrun 0-1: 'recvbuf' */
    MPI_Gatherv(ints, 1, MPI_INT, block, (int[]){ 1, 1 }, (int[]){ 0, 5 }, MPI_INT, 0, WORLD); /* EXPECT buffer-overrun 0: 4 bytes past a heap block of 20 bytes */
    MPI_Reduce_scatter(block, ints, (int[]){ 2, 4 }, MPI_INT, MPI_MAX, WORLD); /* EXPECT buffer-overrun 0-1: 6 MPI_INT (24 bytes) in 'sendbuf' */
    MPI_Reduce_scatter(ints, block, (int[]){ 5, 6 }, MPI_INT, MPI_MAX, WORLD); /* EXPECT buffer-overrun 1: 6 MPI_INT (24 bytes) in 'recvbuf' */
    MPI_Reduce_scatter_block(MPI_IN_PLACE, block, 3, MPI_INT, MPI_MAX, WORLD); /* EXPECT buffer-overrun 0-1: 6 MPI_INT */
    free(block);
}

/* Each rank has one neighbour, and only that one's blocks count. */
static void edges(void)
{
    int *block = calloc(5, sizeof *block);
    MPI_Request request;
    MPI_Comm line;

    MPI_Cart_create(WORLD, 1, &size, (int[]){ 0 }, 0, &line);
    MPI_Neighbor_allgather(ints, 3, MPI_INT, block, 3, MPI_INT, line); /* EXPECT buffer-overrun 0: 'recvbuf' */
    MPI_Ineighbor_alltoall(ints, 1, MPI_INT, more_ints, 1, MPI_INT, line, &request); /* EXPECT send-buffer-changed 0: changed */
    ints[1]++;
    MPI_Wait(&request, IGNORE);
    MPI_Comm_free(&line);
    free(block);
}

static void restarts(void)
{
    MPI_Request request;

    MPI_Irecv(ints, 1, MPI_INT, previous, 7, WORLD, &request);
    MPI_Start(&request); /* EXPECT request-state 0-1: not persistent */
    MPI_Send(more_ints, 1, MPI_INT, next, 7, WORLD);
    MPI_Wait(&request, IGNORE);
}

static void *call_from_thread(void *unused)
{
    int number;

    MPI_Comm_rank(WORLD, &number); /* EXPECT thread-level 1: MPI_THREAD_FUNNELED */
    return unused;
}

static void threads(void)
{
    pthread_t thread;

    if (me == 1 && pthread_create(&thread, NULL, call_from_thread, NULL) == 0)
        pthread_join(thread, NULL);
}

static void windows(void)
{
    int *base;
    MPI_Win win;

    MPI_Win_allocate(16, sizeof(int), MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    if (me == 0)
        MPI_Get(ints, 1, MPI_INT, 1, 0, 1, MPI_INT, win); /* EXPECT epoch 0: outside an epoch */
    MPI_Win_fence(0, win);
    if (me == 0) {
        MPI_Get(ints, 2, MPI_INT, 1, 3, 2, MPI_INT, win); /* EXPECT window-range 0: bytes 12 to 19 of rank 1's window, which has 16 bytes */
        MPI_Put(ints + 8, 1, MPI_FLOAT, 1, 0, 1, MPI_INT, win); /* EXPECT type-mismatch 0: MPI_FLOAT */
        MPI_Get_accumulate(NULL, 0, MPI_INT, ints + 9, 1, MPI_FLOAT, 1, 1, 1, MPI_INT, MPI_NO_OP, win); /* EXPECT type-mismatch 0: into 1 MPI_FLOAT */
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_lock(MPI_LOCK_SHARED, me, 0, win);
    if (me == 1)
        MPI_Get(ints, 1, MPI_INT, 0, 0, 1, MPI_INT, win); /* EXPECT epoch 1: rank 0 of its window */
    MPI_Win_unlock(me, win);
    MPI_Win_complete(win); /* EXPECT epoch 0-1: has not called MPI_Win_start */
    MPI_Win_free(&win);
}

static inline __attribute__((always_inline)) void send_nothing(void)
{
    MPI_Send(ints, -2, MPI_INT, next, 0, WORLD); /* COPIED EXPECT negative-count 0-1: -2 as 'count' */
    ints[0]++;
}

static void copied_line(void)
{
    send_nothing();
    send_nothing();
}

static void leaks(void)
{
    MPI_Request request;
    MPI_Datatype type;
    MPI_Comm comm;
    MPI_Info info;

    for (int i = 0; i < 3; i++)
        MPI_Comm_dup(WORLD, &comm); /* LEAKS_COMMS WARNING EXPECT handle-leak 0-1: communicator */
    MPI_Type_contiguous(2, MPI_INT, &type); /* WARNING EXPECT handle-leak 0-1: datatype */
    if (me == 0) {
        MPI_Info_create(&info); /* WARNING EXPECT handle-leak 0: an info object */
        MPI_Isend(ints, 1, MPI_INT, 1, 8, WORLD, &request); /* EXPECT request-leak 0: no Wait or Test */
        MPI_Isend(ints, 2, MPI_INT, 1, 9, comm, &request); /* EXPECT unreceived-message 0: 2 MPI_INT (8 bytes) with tag 9 that rank 1 */
        MPI_Request_free(&request);
    } else {
        MPI_Recv(ints, 1, MPI_INT, 0, 8, WORLD, IGNORE);
    }
}

MAIN(MPI_THREAD_FUNNELED, SCENARIO(handles), SCENARIO(values), SCENARIO(reductions),
     SCENARIO(aliasing), SCENARIO(signatures), SCENARIO(late_in_a_run),
     SCENARIO(backlog), SCENARIO(changed_buffers), SCENARIO(overlaps),
     SCENARIO(overruns), SCENARIO(edges),
     SCENARIO(restarts), SCENARIO(threads), SCENARIO(windows), SCENARIO(copied_line),
     SCENARIO(leaks))
