/* The correct look-alike of every strict check, on 2 or more ranks. It checks its own results. */
#include "scenarios.h"

enum { MANY = 300, MOST_RANKS = 8 };

UNTYPED(int, ints, MANY * 4);
UNTYPED(int, more_ints, MANY * 4);

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

static void fill(int *values, int count, int first)
{
    for (int i = 0; i < count; i++)
        values[i] = first + i;
}

static void reused_handles(void)
{
    for (int i = 0; i < 20; i++) {
        MPI_Datatype pair, nested, copy, inner;
        MPI_Group group, again, none;
        MPI_Errhandler handler;
        MPI_Request request;
        MPI_Comm comm;
        int number;

        MPI_Comm_idup(WORLD, &comm, &request);
        MPI_Wait(&request, IGNORE);
        MPI_Comm_group(comm, &group);
        MPI_Comm_group(comm, &again);
        MPI_Group_difference(group, again, &none);
        MPI_Group_free(&group);
        MPI_Group_size(again, &number);
        MPI_Group_free(&again);
        MPI_Comm_get_errhandler(comm, &handler);

        MPI_Type_contiguous(2, MPI_INT, &pair);
        MPI_Type_vector(2, 1, 2, pair, &nested);
        MPI_Type_free(&pair);
        MPI_Type_get_contents(nested, 3, 0, 1, (int[3]){ 0 }, (MPI_Aint[1]){ 0 }, &inner);
        MPI_Type_size(inner, &number);
        MPI_Type_free(&inner);
        MPI_Type_commit(&nested);
        MPI_Type_dup(nested, &copy);

        /* Objects may be freed while an operation uses them. */
        MPI_Irecv(ints, 1, copy, previous, 0, comm, &request);
        MPI_Type_free(&copy);
        MPI_Send(more_ints, 1, nested, next, 0, comm);
        MPI_Type_free(&nested);
        MPI_Comm_free(&comm);
        MPI_Wait(&request, IGNORE);
    }
}

static void nothing_to_move(void)
{
    MPI_Request requests[4];
    MPI_Message message;
    int *largest, found;

    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &largest, &found);
    MPI_Sendrecv(NULL, 0, MPI_INT, next, *largest, NULL, 0, MPI_DOUBLE, previous, MPI_ANY_TAG, WORLD,
                 IGNORE);
    MPI_Sendrecv(ints, 4, MPI_INT, MPI_PROC_NULL, 0, ints, 4, MPI_INT, MPI_PROC_NULL, 0, WORLD,
                 IGNORE);
    MPI_Allreduce(NULL, NULL, 0, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < 4; i += 2) {
        MPI_Irecv(ints, 4, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[i]);
        MPI_Isend(ints, 4, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[i + 1]);
    }
    for (int i = 0; i < 4; i++)
        MPI_Wait(&requests[i], IGNORE);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, IGNORE);
    MPI_Mrecv(ints, 1, MPI_INT, &message, IGNORE);
}

/* The two blocks are apart on the heap, and each type leads from one into the other. */
static void absolute_addresses(void)
{
    int *first = malloc(8), *second = malloc(8);
    MPI_Aint addresses[2], relative[2] = { 0 };
    MPI_Datatype absolute, leaping;
    MPI_Request request;

    MPI_Get_address(first, &addresses[0]);
    MPI_Get_address(second, &addresses[1]);
    relative[1] = addresses[1] - addresses[0];
    MPI_Type_create_hindexed_block(2, 2, addresses, MPI_INT, &absolute);
    MPI_Type_create_hindexed_block(2, 2, relative, MPI_INT, &leaping);
    absolute = committed(absolute);
    leaping = committed(leaping);
    fill(first, 2, me);
    fill(second, 2, me + 10);
    MPI_Isend(MPI_BOTTOM, 1, absolute, next, 1, WORLD, &request);
    MPI_Recv(ints, 4, MPI_INT, previous, 1, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
    EXPECT(ints[1] == previous + 1 && ints[3] == previous + 11);
    MPI_Sendrecv_replace(first, 1, leaping, next, 1, previous, 1, WORLD, IGNORE);
    EXPECT(first[0] == previous && second[1] == previous + 11);
    MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, WORLD);
    EXPECT(second[0] == size + 9);
    MPI_Type_free(&absolute);
    MPI_Type_free(&leaping);
    free(first);
    free(second);
}

static void compatible_signatures(void)
{
    struct { int number; double real; } items[2] = { { 1, 1.5 }, { 2, 2.5 } }, got[3];
    MPI_Datatype mixed, reversed, parts[2] = { MPI_INT, MPI_DOUBLE };
    char packed[64];
    int position = 0;

    MPI_Type_create_struct(2, (int[]){ 1, 1 }, (MPI_Aint[]){ 0, 8 }, parts, &mixed);
    MPI_Type_indexed(2, (int[]){ 1, 1 }, (int[]){ 1, 0 }, MPI_INT, &reversed);
    mixed = committed(mixed);
    reversed = committed(reversed);
    fill(ints, 4, 5);
    MPI_Sendrecv(items, 2, mixed, next, 2, got, 3, mixed, previous, 2, WORLD, IGNORE);
    EXPECT(got[1].real == 2.5);
    MPI_Sendrecv(ints, 1, MPI_INT, next, 2, got, 1, mixed, previous, 2, WORLD, IGNORE);
    EXPECT(got[0].number == 5);
    MPI_Sendrecv(ints, 1, reversed, next, 2, more_ints, 1, MPI_2INT, previous, 2, WORLD, IGNORE);
    EXPECT(more_ints[0] == 6 && more_ints[1] == 5);
    MPI_Pack(items, 2, mixed, packed, sizeof packed, &position, WORLD);
    MPI_Sendrecv(packed, position, MPI_PACKED, next, 2, got, 2, mixed, previous, 2, WORLD, IGNORE);
    MPI_Sendrecv(items, 1, mixed, next, 2, packed, 64, MPI_PACKED, previous, 2, WORLD, IGNORE);
    MPI_Type_free(&mixed);
    MPI_Type_free(&reversed);
}

/* Packed data is smaller than the memory that it is spread over. */
static void unpacking(void)
{
    char *packed = malloc(8);
    MPI_Datatype strided;
    MPI_Aint position = 0;

    MPI_Type_vector(2, 1, 9, MPI_INT, &strided);
    strided = committed(strided);
    fill(ints, 10, 1);
    MPI_Pack_external("external32", ints, 1, strided, packed, 8, &position);
    position = 0;
    MPI_Unpack_external("external32", packed, 8, &position, more_ints, 1, strided);
    EXPECT(more_ints[9] == 10);
    MPI_Type_free(&strided);
    free(packed);
}

/* Types alternate on one channel, wildcards are mixed in, and requests complete in any order. */
static void alternating_types(void)
{
    static MPI_Request requests[2 * MANY];
    int indices[2 * MANY], done;

    for (int style = 0; style < 4; style++) {
        for (int i = 0; i < MANY; i++)
            MPI_Irecv(ints + i, 1, i % 2 ? MPI_FLOAT : MPI_INT, i % 3 ? previous : MPI_ANY_SOURCE,
                      i % 5 ? 3 : MPI_ANY_TAG, WORLD, &requests[i]);
        fill(more_ints, MANY, style);
        for (int i = 0; i < MANY; i++)
            MPI_Isend(more_ints + i, 1, i % 2 ? MPI_FLOAT : MPI_INT, next, 3, WORLD,
                      &requests[MANY + i]);
        for (int i = 2 * MANY - 1; style == 0 && i >= 0; i--)
            MPI_Wait(&requests[i], IGNORE);
        for (done = 0; style == 1 && done != MPI_UNDEFINED;)
            MPI_Waitany(2 * MANY, requests, &done, IGNORE);
        for (done = 0; style == 2 && done != MPI_UNDEFINED;)
            MPI_Waitsome(2 * MANY, requests, &done, indices, MPI_STATUSES_IGNORE);
        for (done = 0; style == 3 && !done;)
            MPI_Testall(2 * MANY, requests, &done, MPI_STATUSES_IGNORE);
        EXPECT(memcmp(ints, more_ints, MANY * sizeof *ints) == 0);
    }
}

/* The columns of a matrix, and its black and white squares, interleave without sharing a byte. */
static void interleaved_buffers(void)
{
    MPI_Datatype column, face;
    MPI_Request requests[4];

    MPI_Type_vector(4, 1, 4, MPI_INT, &column);
    MPI_Type_create_subarray(2, (int[]){ 4, 4 }, (int[]){ 4, 1 }, (int[]){ 0, 3 }, MPI_ORDER_C,
                             MPI_INT, &face);
    column = committed(column);
    face = committed(face);
    fill(ints, 16, 100 * me);
    MPI_Irecv(ints, 1, column, previous, 4, WORLD, &requests[0]);
    MPI_Irecv(ints, 1, face, previous, 4, WORLD, &requests[1]);
    MPI_Isend(ints + 1, 1, column, next, 4, WORLD, &requests[2]);
    MPI_Isend(ints + 2, 1, column, next, 4, WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    EXPECT(ints[4] == 100 * previous + 5 && ints[15] == 100 * previous + 14);
    MPI_Sendrecv(ints + 1, 1, column, next, 4, ints + 2, 1, column, previous, 4, WORLD, IGNORE);
    MPI_Type_free(&column);
    MPI_Type_free(&face);
}

static void other_endings(void)
{
    static char room[1024 + MPI_BSEND_OVERHEAD];
    MPI_Request requests[2];
    MPI_Status status;
    int value = me, theirs = -1, done = 0;
    void *detached;

    MPI_Irecv(ints, 1, MPI_FLOAT, previous, 5, WORLD, &requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], &status);
    MPI_Test_cancelled(&status, &done);
    EXPECT(done);
    MPI_Barrier(WORLD);

    MPI_Isend(&value, 1, MPI_INT, next, 5, WORLD, &requests[0]);
    MPI_Request_free(&requests[0]);
    MPI_Recv(&theirs, 1, MPI_INT, previous, 5, WORLD, IGNORE);
    MPI_Barrier(WORLD);

    MPI_Isend(&value, 1, MPI_INT, next, 5, WORLD, &requests[0]);
    MPI_Recv(&theirs, 1, MPI_INT, previous, 5, WORLD, IGNORE);
    for (done = 0; !done;)
        MPI_Request_get_status(requests[0], &done, IGNORE);
    value++;
    MPI_Wait(&requests[0], IGNORE);

    MPI_Buffer_attach(room, sizeof room);
    MPI_Bsend(&value, 1, MPI_INT, next, 5, WORLD);
    MPI_Recv(&theirs, 1, MPI_INT, previous, 5, WORLD, IGNORE);
    MPI_Buffer_detach(&detached, &done);

    MPI_Recv_init(&theirs, 1, MPI_INT, previous, 5, WORLD, &requests[0]);
    MPI_Send_init(&value, 1, MPI_INT, next, 5, WORLD, &requests[1]);
    for (value = 0; value < 3; value++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT(theirs == value);
    }
    MPI_Wait(&requests[0], IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* Only one of the two outcomes needs a receive. */
static void cancelled_send(void)
{
    MPI_Request request;
    MPI_Status status;
    int cancelled = 0;

#ifdef OPEN_MPI
    if (me == 0) {
        MPI_Isend(ints, 1, MPI_INT, 1, 6, WORLD, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
    }
    MPI_Bcast(&cancelled, 1, MPI_INT, 0, WORLD);
    if (me == 1 && !cancelled)
        MPI_Recv(ints, 1, MPI_INT, 0, 6, WORLD, IGNORE);
#else
    (void)request, (void)status, (void)cancelled;
#endif
}

static void in_place_and_ignored(void)
{
    int counts[MOST_RANKS], displs[MOST_RANKS], total = 0;
    struct { double value; int owner; } best = { me, me };
    MPI_Request request;

    for (int i = 0; i < size; total += i++) {
        counts[i] = i;
        displs[i] = total;
    }
    MPI_Allreduce(MPI_IN_PLACE, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    EXPECT(best.owner == size - 1);
    MPI_Allgatherv(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, ints, counts, displs, MPI_INT, WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, ints, 2, MPI_INT, WORLD);
    MPI_Reduce_scatter(MPI_IN_PLACE, ints, counts, MPI_INT, MPI_BOR, WORLD);
    MPI_Reduce_scatter(ints, more_ints, counts, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter_block(ints, more_ints, 2, MPI_INT, MPI_SUM, WORLD);
    MPI_Exscan(ints, more_ints, 1, MPI_INT, MPI_SUM, WORLD);
    if (me == 1) {
        MPI_Reduce(MPI_IN_PLACE, ints, 1, MPI_INT, MPI_LAND, 1, WORLD);
        MPI_Gatherv(MPI_IN_PLACE, 9, MPI_FLOAT, ints, counts, displs, MPI_INT, 1, WORLD);
        MPI_Scatterv(ints, counts, displs, MPI_INT, MPI_IN_PLACE, 9, MPI_FLOAT, 1, WORLD);
        MPI_Igather(ints, 1, MPI_2INT, more_ints, 2, MPI_INT, 1, WORLD, &request);
    } else {
        MPI_Reduce(ints, ints, 1, MPI_INT, MPI_LAND, 1, WORLD);
        MPI_Gatherv(ints, me, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 1, WORLD);
        MPI_Scatterv(NULL, NULL, NULL, MPI_DATATYPE_NULL, ints, me, MPI_INT, 1, WORLD);
        MPI_Igather(ints, 2, MPI_INT, NULL, -5, MPI_DATATYPE_NULL, 1, WORLD, &request);
    }
    MPI_Wait(&request, IGNORE);
}

/* A non-blocking collective holds nobody up. */
static void overlapping_collectives(void)
{
    MPI_Request request;

    if (me == 0) {
        MPI_Ibarrier(WORLD, &request);
        MPI_Send(ints, 1, MPI_INT, 1, 7, WORLD);
    } else {
        if (me == 1)
            MPI_Recv(ints, 1, MPI_INT, 0, 7, WORLD, IGNORE);
        MPI_Ibarrier(WORLD, &request);
    }
    MPI_Bcast(ints, 1, MPI_INT, 0, WORLD);
    MPI_Wait(&request, IGNORE);
}

static void between_groups(void)
{
    MPI_Comm half, inter, merged;
    int alone = me == 0, value = me, remote_size, own_rank;
    int root = alone ? 0 : me == size - 1 ? MPI_ROOT : MPI_PROC_NULL;

    MPI_Comm_split(WORLD, alone, -me, &half);
    MPI_Intercomm_create(half, 0, WORLD, alone ? size - 1 : 0, 8, &inter);
    MPI_Comm_remote_size(inter, &remote_size);
    MPI_Comm_rank(inter, &own_rank);
    MPI_Bcast(&value, 1, root == MPI_PROC_NULL ? MPI_FLOAT : MPI_INT, root, inter);
    EXPECT(!alone || value == size - 1);
    MPI_Reduce(&me, &value, 1, MPI_INT, MPI_SUM, root, inter);
    MPI_Gather(&me, 1, MPI_INT, ints, 1, MPI_INT, alone ? MPI_ROOT : 0, inter);
    MPI_Allgather(ints, 1 + alone, MPI_INT, more_ints, 2 - alone, MPI_INT, inter);
    MPI_Allreduce(&me, &value, 1, MPI_INT, MPI_MAX, inter);
    MPI_Barrier(inter);
    if (alone)
        for (int i = 0; i < remote_size; i++)
            MPI_Recv(ints, 1, i % 2 ? MPI_FLOAT : MPI_INT, i, 9, inter, IGNORE);
    else
        MPI_Send(ints, 1, own_rank % 2 ? MPI_FLOAT : MPI_INT, 0, 9, inter);
    MPI_Intercomm_merge(inter, alone, &merged);
    MPI_Barrier(merged);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

static void neighbours(void)
{
    MPI_Comm grid;

    MPI_Cart_create(WORLD, 2, (int[]){ size, 1 }, (int[]){ 0, 1 }, 0, &grid);
    MPI_Neighbor_alltoall(ints, 1, MPI_INT, more_ints, 1, MPI_INT, grid);
    MPI_Neighbor_allgatherv(ints, me, MPI_INT, more_ints, (int[]){ previous, next, me, me },
                            (int[]){ 0, 10, 20, 30 }, MPI_INT, grid);
    MPI_Comm_free(&grid);
}

static void epochs(void)
{
    MPI_Group world, before, after;
    MPI_Request request;
    int *base, one = 1, old;
    MPI_Win win;

    MPI_Win_allocate((me + 1) * 4 * sizeof(int), me % 2 ? 1 : sizeof(int), MPI_INFO_NULL, WORLD, &base,
                     &win);
    MPI_Aint last = (4 * next + 3) * (next % 2 ? sizeof(int) : 1);

    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(&me, 1, MPI_INT, next, last, 1, MPI_INT, win);
    MPI_Put(&me, 1, MPI_INT, MPI_PROC_NULL, 99, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EXPECT(base[4 * me + 3] == previous);
    MPI_Barrier(WORLD);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
    MPI_Fetch_and_op(NULL, &old, MPI_INT, next, last, MPI_NO_OP, win);
    MPI_Win_flush(next, win);
    MPI_Accumulate(&one, 1, MPI_INT, next, 0, 1, MPI_INT, MPI_REPLACE, win);
    MPI_Win_unlock(next, win);
    EXPECT(old == me);
    MPI_Barrier(WORLD);

    MPI_Win_lock_all(0, win);
    MPI_Rput(&one, 1, MPI_INT, next, 0, 1, MPI_INT, win, &request);
    MPI_Win_flush_all(win);
    one++;
    MPI_Wait(&request, IGNORE);
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);

    MPI_Win_get_group(win, &world);
    MPI_Group_incl(world, 1, &previous, &before);
    MPI_Group_incl(world, 1, &next, &after);
    MPI_Win_post(before, 0, win);
    MPI_Win_start(after, 0, win);
    MPI_Get(&old, 1, MPI_INT, next, 0, 1, MPI_INT, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    MPI_Group_free(&world);
    MPI_Group_free(&before);
    MPI_Group_free(&after);
    MPI_Win_free(&win);
}

static void files(void)
{
    MPI_Datatype every_other, etype, filetype;
    char representation[MPI_MAX_DATAREP_STRING];
    MPI_Request request;
    MPI_File file;

    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_Type_vector(2, 1, size, MPI_INT, &every_other);
    every_other = committed(every_other);
    MPI_File_set_view(file, me * sizeof(int), MPI_INT, every_other, "native", MPI_INFO_NULL);
    MPI_Type_free(&every_other);
    MPI_File_get_view(file, &(MPI_Offset){ 0 }, &etype, &filetype, representation);
    MPI_Type_free(&filetype);
    MPI_File_write_all(file, ints, 2, MPI_INT, IGNORE);
    MPI_File_iread_at(file, 0, more_ints, 2, MPI_INT, &request);
    MPI_Wait(&request, IGNORE);
    MPI_File_close(&file);
}

static MPI_Comm library_comm;

static int close_library(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    MPI_Barrier(library_comm);
    return MPI_Comm_free(&library_comm);
}

static void cleanup_in_finalize(void)
{
    int key;

    MPI_Comm_dup(WORLD, &library_comm);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, close_library, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

static void large_counts_and_persistence(void)
{
#if MPI_VERSION >= 4
    MPI_Count counts[MOST_RANKS];
    MPI_Aint displs[MOST_RANKS];
    MPI_Request request;
    MPI_Datatype type;

    for (int i = 0; i < size; i++) {
        counts[i] = 2;
        displs[i] = 4 * i;
    }
    MPI_Type_vector_c(2, 1, 2, MPI_INT, &type);
    type = committed(type);
    MPI_Isend_c(ints, 1, type, next, 10, WORLD, &request);
    MPI_Recv_c(more_ints, 2, MPI_INT, previous, 10, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
    MPI_Allgatherv_c(ints, 1, type, more_ints, counts, displs, MPI_INT, WORLD);
    MPI_Type_free(&type);
    MPI_Isendrecv(ints, 1, MPI_INT, next, 10, more_ints, 1, MPI_INT, previous, 10, WORLD, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Allreduce_init(ints, more_ints, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    for (ints[0] = 0; ints[0] < 2; ints[0]++) {
        MPI_Start(&request);
        MPI_Wait(&request, IGNORE);
    }
    MPI_Request_free(&request);
#endif
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(reused_handles), SCENARIO(nothing_to_move),
     SCENARIO(absolute_addresses), SCENARIO(compatible_signatures), SCENARIO(alternating_types),
     SCENARIO(interleaved_buffers), SCENARIO(other_endings), SCENARIO(cancelled_send),
     SCENARIO(in_place_and_ignored), SCENARIO(overlapping_collectives), SCENARIO(between_groups),
     SCENARIO(neighbours), SCENARIO(epochs), SCENARIO(files), SCENARIO(cleanup_in_finalize),
     SCENARIO(large_counts_and_persistence), SCENARIO(unpacking))
