/* One-sided communication, on 3 ranks. See guilty.c for the marks. Every other call is correct. */
#include "scenarios.h"

static int memory[64], value = 1, result, results[2];
static MPI_Win win;

#define PUT(target, at) MPI_Put(&value, 1, MPI_INT, target, at, 1, MPI_INT, win)
#define GET(target, at) MPI_Get(&result, 1, MPI_INT, target, at, 1, MPI_INT, win)
#define ADD(target, at, op) MPI_Accumulate(&value, 1, MPI_INT, target, at, 1, MPI_INT, op, win)

static void open_window(void *base, MPI_Aint bytes)
{
    MPI_Win_create(base, bytes, sizeof(int), MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
}

static void fences(void)
{
    float real = 1;
    MPI_Datatype every_third;

    open_window(memory, sizeof memory);
    MPI_Type_vector(4, 1, 3, MPI_INT, &every_third);
    MPI_Type_commit(&every_third);
    MPI_Win_fence(0, win);
    PUT(0, me);
    ADD(0, 3, MPI_SUM);
    GET(0, 4);
    MPI_Put((int[4]){ 0 }, 4, MPI_INT, 0, 8 + me, 1, every_third, win);
    MPI_Win_fence(0, win);
    PUT(0, next);
    MPI_Win_fence(0, win);
    if (me == 1)
        PUT(0, 5); /* FIRST_OF_TWO */
    if (me == 2)
        GET(0, 5); /* SECOND_OF_TWO EXPECT access-conflict 1-2: reads bytes 20 to 23 of rank 0's window, and MPI_Put on rank 1 writes */
    MPI_Win_fence(0, win);
    if (me == 0) {
        PUT(1, 5);
        ADD(1, 5, MPI_SUM); /* EXPECT access-conflict 0: MPI_Put on rank 0 writes */
        ADD(1, 6, MPI_SUM);
        ADD(1, 6, MPI_MAX);
    }
    MPI_Win_fence(0, win);
    if (me > 0)
        ADD(0, 5, me == 1 ? MPI_SUM : MPI_MAX); /* WARNING EXPECT access-conflict 1-2: with MPI_SUM */
    if (me == 1)
        ADD(0, 6, MPI_SUM);
    if (me == 2)
        MPI_Accumulate(&real, 1, MPI_FLOAT, 0, 6, 1, MPI_FLOAT, MPI_SUM, win); /* EXPECT access-conflict 1-2: with MPI_FLOAT */
    MPI_Win_fence(MPI_MODE_NOPUT, win);

    /* Buffers that lie in the window. */
    MPI_Get(&memory[20], 1, MPI_INT, next, 21, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Put(&memory[21], 1, MPI_INT, next, 20, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    if (me == 1)
        PUT(2, 20);
    if (me == 2)
        MPI_Get(&memory[20], 1, MPI_INT, 0, 0, 1, MPI_INT, win); /* EXPECT access-conflict 1-2: bytes 80 to 83 of rank 2's window, and MPI_Put on rank 1 */
    MPI_Win_fence(0, win);
    MPI_Type_free(&every_third);
    MPI_Win_free(&win);
}

static void posts(void)
{
    MPI_Group world, target, origins[3];

    open_window(memory, sizeof memory);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, (int[]){ 0 }, &target);
    MPI_Group_incl(world, 1, (int[]){ 1 }, &origins[0]);
    MPI_Group_incl(world, 1, (int[]){ 2 }, &origins[1]);
    MPI_Group_excl(world, 1, (int[]){ 0 }, &origins[2]);
    for (int i = 0; me == 0 && i < 3; i++) {
        MPI_Win_post(origins[i], 0, win);
        MPI_Win_wait(win);
    }
    if (me > 0) {
        MPI_Win_start(target, 0, win);
        PUT(0, 0);
        MPI_Win_complete(win);
        MPI_Win_start(target, 0, win);
        PUT(0, 0); /* EXPECT access-conflict 1-2: MPI_Put on rank 2 */
        MPI_Win_complete(win);
    }
    for (int i = 0; i < 3; i++)
        MPI_Group_free(&origins[i]);
    MPI_Group_free(&target);
    MPI_Group_free(&world);
    MPI_Win_free(&win);
}

static void put_under(int lock, int at)
{
    MPI_Win_lock(lock, 0, 0, win);
    PUT(0, at);
    MPI_Win_unlock(0, win);
}

static void ordered_locks(void)
{
    open_window(memory, sizeof memory);
    put_under(MPI_LOCK_EXCLUSIVE, 0);
    for (int turn = 0; turn < size; turn++) {
        MPI_Barrier(WORLD);
        if (me == turn)
            put_under(MPI_LOCK_SHARED, 0);
    }
    MPI_Barrier(WORLD);
    if (me > 0)
        MPI_Recv(NULL, 0, MPI_INT, previous, 0, WORLD, IGNORE);
    put_under(MPI_LOCK_SHARED, 0);
    if (me < size - 1)
        MPI_Send(NULL, 0, MPI_INT, next, 0, WORLD);
    MPI_Barrier(WORLD);

    /* A flag in the window passes the turn on. */
    MPI_Win_lock_all(0, win);
    for (result = 0; me == 2 && result == 0; MPI_Win_flush(0, win))
        MPI_Fetch_and_op(NULL, &result, MPI_INT, 0, 40, MPI_NO_OP, win);
    if (me > 0) {
        PUT(0, 1);
        MPI_Win_flush(0, win);
        GET(0, 1);
        MPI_Win_flush_local(0, win);
        EXPECT(result == value);
        PUT(0, 1);
        MPI_Win_flush(0, win);
        ADD(0, 40, MPI_REPLACE);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void racing_locks(void)
{
    MPI_Request requests[2];

    open_window(memory, sizeof memory);
    MPI_Win_lock_all(0, win);
    if (me > 0)
        PUT(0, 0); /* EXPECT access-conflict 1-2: writes bytes 0 to 3 */
    MPI_Win_flush_all(win);
    MPI_Barrier(WORLD);
    if (me == 1)
        PUT(0, 1);
    MPI_Barrier(WORLD);
    if (me == 2)
        GET(0, 1); /* EXPECT access-conflict 1-2: MPI_Put on rank 1 */
    if (me == 0) {
        PUT(1, 2);
        MPI_Win_flush_local(1, win);
        GET(1, 2); /* EXPECT access-conflict 0: MPI_Put on rank 0 */
        MPI_Rget(&results[0], 1, MPI_INT, 1, 3, 1, MPI_INT, win, &requests[0]);
        MPI_Rget(&results[1], 1, MPI_INT, 1, 4, 1, MPI_INT, win, &requests[1]);
        PUT(1, 3); /* EXPECT access-conflict 0: MPI_Rget on rank 0 */
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        PUT(1, 4);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void buffers(void)
{
    int *freed = calloc(1, sizeof *freed);
    MPI_Request request;

    memory[9] = 90 + me;
    open_window(memory, sizeof memory);
    MPI_Win_fence(0, win);
    PUT(next, 0); /* EXPECT send-buffer-changed 0-2: changed */
    value++;
    MPI_Put(freed, 1, MPI_INT, next, 1, 1, MPI_INT, win); /* EXPECT send-buffer-changed 0-2: freed */
    free(freed);
    GET(next, 9); /* EXPECT receive-buffer-changed 0-2: changed */
    result = -5;
    MPI_Fetch_and_op(&size, &results[0], MPI_INT, next, 30, MPI_SUM, win); /* EXPECT receive-buffer-changed 0-2: changed */
    results[0] = -5;
    MPI_Win_fence(0, win);
    GET(next, 9);
    MPI_Put(&result, 1, MPI_INT, next, 2, 1, MPI_INT, win); /* EXPECT buffer-in-use 0-2: pending MPI_Get */
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);

    open_window(memory, sizeof memory);
    MPI_Win_lock_all(0, win);
    PUT(next, 0);
    MPI_Win_flush_local(next, win);
    value++;
    MPI_Rput(&value, 1, MPI_INT, next, 1, 1, MPI_INT, win, &request);
    MPI_Wait(&request, IGNORE);
    value++;
    MPI_Rget(&results[0], 1, MPI_INT, next, 9, 1, MPI_INT, win, &request);
    MPI_Wait(&request, IGNORE);
    EXPECT(results[0] == 90 + next);
    MPI_Rget(&results[1], 1, MPI_INT, next, 9, 1, MPI_INT, win, &request);
    MPI_Win_flush(next, win);
    EXPECT(results[1]++ == 90 + next);
    MPI_Wait(&request, IGNORE);
    EXPECT(results[1] == 91 + next);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void assertions(void)
{
    open_window(memory, sizeof memory);
    MPI_Win_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOPUT, win);
    GET(next, 0);
    MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOPUT, win);
    memory[0] += me == 2;
    MPI_Win_fence(MPI_MODE_NOSTORE, win); /* EXPECT false-assertion 2: MPI_MODE_NOSTORE */
    MPI_Win_fence(me == 0 ? MPI_MODE_NOPUT : 0, win); /* EXPECT false-assertion 0-1: MPI_MODE_NOPUT, but MPI_Put on rank 1 */
    if (me == 1)
        PUT(0, 0);
    if (me == 0)
        PUT(2, 0);
    MPI_Win_fence(0, win);
    if (me == 1)
        PUT(0, 0);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win); /* EXPECT false-assertion 1: MPI_Put to complete */
    MPI_Win_fence(0, win);
    MPI_Win_fence(me == 1 ? MPI_MODE_NOSUCCEED : 0, win); /* EXPECT false-assertion 0-2: MPI_MODE_NOSUCCEED, but rank */
    MPI_Win_free(&win);
}

__attribute__((noinline)) static void expose_local(void)
{
    int local[4] = { 0 };

    MPI_Win_create(local, sizeof local, 1, MPI_INFO_NULL, WORLD, &win); /* EXPECT window-memory 0-2: a function that returned */
}

__attribute__((noinline)) static void find_local(int **found)
{
    int local[4] = { 0 };

    *found = local;
}

static void fence_and_free(void)
{
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

static void *block_off_page(size_t bytes)
{
    void *block = malloc(bytes);

    return (size_t)block % 4096 ? block : block_off_page(bytes);
}

static void window_memory(void)
{
    int *block = malloc(64), *gone, alive[4];

    open_window(alive, sizeof alive);
    fence_and_free();
    open_window(NULL, 0);
    fence_and_free();
    expose_local();
    fence_and_free();
    find_local(&gone);
    MPI_Win_create(gone, 16, 1, MPI_INFO_NULL, WORLD, &win); /* EXPECT window-memory 0-2: a function that has returned */
    fence_and_free();
    free(gone = block_off_page(48));
    MPI_Win_create(gone, 48, 1, MPI_INFO_NULL, WORLD, &win); /* EXPECT window-memory 0-2: 48 bytes that have been freed */
    fence_and_free();
    MPI_Win_create(alive, 64, 1, MPI_INFO_NULL, WORLD, &win); /* EXPECT window-memory 0-2: 48 bytes past the variable 'alive' */
    fence_and_free();
    MPI_Win_create(block, 256, 1, MPI_INFO_NULL, WORLD, &win); /* EXPECT window-memory 0-2: past a heap block of 64 bytes */
    fence_and_free();
    MPI_Win_create(block, 64, 1, MPI_INFO_NULL, WORLD, &win); /* EXPOSES EXPECT window-memory 0-2: freed before MPI_Win_fence */
    free(block); /* FREES_MEMORY */
    block = malloc(64);
    fence_and_free();
    MPI_Win_create(block, 64, 1, MPI_INFO_NULL, WORLD, &win); /* EXPECT window-memory 0-2: freed before MPI_Barrier */
    free(block);
    MPI_Barrier(WORLD);
    MPI_Win_free(&win);
    open_window(block = malloc(64), 64);
    MPI_Win_fence(0, win);
    free(block);
    MPI_Win_free(&win);

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, block = malloc(64), 64);
    MPI_Win_detach(win, block);
    free(block);
    fence_and_free();
    if (MPI_Win_create(NULL, 64, 1, MPI_INFO_NULL, WORLD, &win) == MPI_SUCCESS) /* EXPECT window-memory 0-2: null pointer */
        MPI_Win_free(&win);
    MPI_Win_create(alive, -4, 1, MPI_INFO_NULL, WORLD, &win); /* EXPECT negative-count 0-2: -4 as 'size' */
    MPI_Win_create(alive, 4, -1, MPI_INFO_NULL, WORLD, &win); /* EXPECT invalid-argument 0-2: 'disp_unit' */
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(fences), SCENARIO(posts), SCENARIO(ordered_locks),
     SCENARIO(racing_locks), SCENARIO(buffers), SCENARIO(assertions), SCENARIO(window_memory))
