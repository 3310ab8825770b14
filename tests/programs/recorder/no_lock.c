/* Under MPI_THREAD_MULTIPLE, a call that has been made before takes none of mpiguard's locks, and
   threads that share channels and requests leave exact counts. Run on 1 rank. */
#include "own_record.h"

#include <pthread.h>

#define WORLD MPI_COMM_WORLD

enum { THREADS = 3, ROUNDS = 200, SHARED_TAG = 9, HANDED_TAG = 10, KEPT_TAG = 11 };
enum { PAIRS = 40, WINDOWS = 72 };

static __thread int is_counting, locks;
static MPI_Request handed[THREADS];
static pthread_barrier_t barrier;
static MPI_Win windows[WINDOWS];

/* A sanitizer needs this function for itself. */
#ifndef ONLY_COUNTS
int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    static __typeof__(pthread_mutex_lock) *next;
    Dl_info caller;

    if (is_counting && dladdr(__builtin_return_address(0), &caller) &&
        strstr(caller.dli_fname, "/backend-"))
        locks++;
    if (!next)
        next = dlsym(RTLD_NEXT, "pthread_mutex_lock");
    return next(mutex);
}
#endif

static void common_calls(int count)
{
    int out[8] = { 0 }, in[8], none = 0, flag = 0, index;
    MPI_Request request;

    MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, WORLD);
    MPI_Gatherv(out, count, MPI_INT, in, &count, &none, MPI_INT, 0, WORLD);
    MPI_Sendrecv(out, count, MPI_INT, 0, 1, in, count, MPI_INT, MPI_ANY_SOURCE, 1, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Iprobe(0, 2, WORLD, &flag, MPI_STATUS_IGNORE);
    for (int way = 0; way < 3; way++) {
        MPI_Irecv(in, count, MPI_INT, 0, way == 2 ? MPI_ANY_TAG : 2, WORLD, &request);
        MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
        MPI_Send(out, count, MPI_INT, 0, 2, WORLD);
        if (way == 1)
            MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE);
        else
            MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static int count_locks(void)
{
    for (int round = 0; round < 2 * ROUNDS; round++) {
        is_counting = round >= ROUNDS;
        locks = round == ROUNDS ? 0 : locks;
        common_calls(1 + round % 8);
    }
    is_counting = 0;
    return locks;
}

/* One handle in 512 has no slot. A request that stays pending makes MPI give out another. */
static void takes_no_lock(void)
{
    MPI_Request pending;
    int data = 0;

    is_counting = 1;
    common_calls(1);
    CHECK(locks > 0);
    if (count_locks() == 0)
        return;
    MPI_Recv_init(&data, 1, MPI_INT, 0, 3, WORLD, &pending);
    CHECK(count_locks() == 0);
    MPI_Request_free(&pending);
}

/* The first receive has a wildcard. */
static void make_pairs(MPI_Request *requests, int pairs, int *in)
{
    static const int out = 0;

    for (int i = 0; i < pairs; i++) {
        MPI_Recv_init(&in[i], 1, MPI_INT, i ? 0 : MPI_ANY_SOURCE, KEPT_TAG, WORLD, &requests[i]);
        MPI_Send_init(&out, 1, MPI_INT, 0, KEPT_TAG, WORLD, &requests[pairs + i]);
    }
}

static void free_pairs(MPI_Request *requests, int pairs)
{
    for (int i = 0; i < 2 * pairs; i++)
        MPI_Request_free(&requests[i]);
}

static void access_window(MPI_Win window, int at)
{
    int one = 1, got;

    MPI_Put(&one, 1, MPI_INT, 0, at, 1, MPI_INT, window);
    MPI_Win_flush(0, window);
    MPI_Accumulate(&one, 1, MPI_INT, 0, at, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_flush_all(window);
    MPI_Get(&got, 1, MPI_INT, 0, at, 1, MPI_INT, window);
    MPI_Win_flush_local(0, window);
    CHECK(got == 2);
}

static void lock_and_access(MPI_Win window)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    access_window(window, 0);
    MPI_Win_unlock(0, window);
}

static void persistent_and_one_sided_calls_take_no_lock(void)
{
    MPI_Request requests[2 * PAIRS];
    int in[PAIRS], flag;

    make_pairs(requests, PAIRS, in);
    for (int round = 0; round < 10; round++) {
        is_counting = round >= 5;
        MPI_Startall(PAIRS, requests);
        MPI_Testall(PAIRS, requests, &flag, MPI_STATUSES_IGNORE);
        CHECK(pending() == PAIRS);
        for (int i = 0; i < PAIRS; i++)
            MPI_Start(&requests[PAIRS + i]);
        MPI_Waitall(2 * PAIRS, requests, MPI_STATUSES_IGNORE);
        lock_and_access(windows[0]);
        MPI_Win_lock_all(0, windows[0]);
        access_window(windows[0], 0);
        CHECK(pending() == 1);
        MPI_Win_unlock_all(windows[0]);
    }
    is_counting = 0;
    CHECK(locks == 0 && pending() == 0);

    MPI_Start(&requests[1]);
    MPI_Cancel(&requests[1]);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    CHECK(messages(MG_CHANNEL_RECEIVED, 0, KEPT_TAG) == 10 * PAIRS && pending() == 0);
    free_pairs(requests, PAIRS);
}

/* More epochs than there are slots for. */
static void shows_every_epoch(void)
{
    for (int i = 0; i < WINDOWS; i++) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, windows[i]);
        access_window(windows[i], 0);
    }
    for (int i = 0; i < WINDOWS; i++) {
        CHECK(pending() == WINDOWS - i);
        MPI_Win_unlock(0, windows[i]);
    }
}

/* All threads use one channel, and each completes a receive that its neighbour has posted. */
static void *share(void *number)
{
    int me = (int)(intptr_t)number, out = 0, in;
    static int handed_in[THREADS];
    MPI_Request requests[2], kept[4];
    int kept_in[2];

    for (int round = 0; round < ROUNDS; round++) {
        if (round % 10 == 0)
            make_pairs(kept, 2, kept_in);
        MPI_Startall(4, kept);
        MPI_Waitall(4, kept, MPI_STATUSES_IGNORE);
        if (round % 10 == 9)
            free_pairs(kept, 2);
        lock_and_access(windows[me]);
        access_window(windows[THREADS], me);
        MPI_Irecv(&in, 1, MPI_INT, 0, SHARED_TAG, WORLD, &requests[0]);
        MPI_Isend(&out, 1, MPI_INT, 0, SHARED_TAG, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        if (round % 20)
            continue;
        MPI_Irecv(&handed_in[me], 1, MPI_INT, 0, HANDED_TAG, WORLD, &handed[me]);
        pthread_barrier_wait(&barrier);
        MPI_Send(&out, 1, MPI_INT, 0, HANDED_TAG, WORLD);
        if (round / 20 % THREADS == me)
            MPI_Barrier(WORLD);
        MPI_Wait(&handed[(me + 1) % THREADS], MPI_STATUS_IGNORE);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

static void counts_exactly(void)
{
    uint64_t collectives = world_collectives();
    pthread_t threads[THREADS];

    pthread_barrier_init(&barrier, NULL, THREADS);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, windows[THREADS]);
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, share, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Win_unlock(0, windows[THREADS]);
    for (enum mg_channel_kind kind = MG_CHANNEL_SENT; kind <= MG_CHANNEL_RECEIVED; kind++)
        CHECK(messages(kind, 0, SHARED_TAG) == THREADS * ROUNDS &&
              messages(kind, 0, KEPT_TAG) == THREADS * ROUNDS * 2 &&
              messages(kind, 0, HANDED_TAG) == THREADS * ROUNDS / 20);
    CHECK(world_collectives() == collectives + ROUNDS / 20);
    CHECK(pending() == 0 && record()->mpi.gaps == 0);
}

int main(int argc, char **argv)
{
    int level, *memory;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    for (int i = 0; i < WINDOWS; i++)
        MPI_Win_allocate(64, sizeof(int), MPI_INFO_NULL, WORLD, &memory, &windows[i]);
    if (strcmp(argv[1], "locks") == 0) {
        takes_no_lock();
        persistent_and_one_sided_calls_take_no_lock();
        shows_every_epoch();
    } else {
        counts_exactly();
    }
    for (int i = 0; i < WINDOWS; i++)
        MPI_Win_free(&windows[i]);
    MPI_Finalize();
    puts("OK");
    return 0;
}
