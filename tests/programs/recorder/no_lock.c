/* Under MPI_THREAD_MULTIPLE, a call that has been made before takes none of mpiguard's locks, and
   threads that share channels and requests leave exact counts. Run on 1 rank. */
#include "own_record.h"

#include <pthread.h>

#define WORLD MPI_COMM_WORLD

enum { THREADS = 3, ROUNDS = 200, SHARED_TAG = 9, HANDED_TAG = 10 };

static __thread int is_counting, locks;
static MPI_Request handed[THREADS];
static pthread_barrier_t barrier;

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

/* All threads use one channel, and each completes a receive that its neighbour has posted. */
static void *share(void *number)
{
    int me = (int)(intptr_t)number, out = 0, in;
    static int handed_in[THREADS];
    MPI_Request requests[2];

    for (int round = 0; round < ROUNDS; round++) {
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
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, share, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (enum mg_channel_kind kind = MG_CHANNEL_SENT; kind <= MG_CHANNEL_RECEIVED; kind++)
        CHECK(messages(kind, 0, SHARED_TAG) == THREADS * ROUNDS &&
              messages(kind, 0, HANDED_TAG) == THREADS * ROUNDS / 20);
    CHECK(world_collectives() == collectives + ROUNDS / 20);
    CHECK(pending() == 0 && record()->mpi.gaps == 0);
}

int main(int argc, char **argv)
{
    int level;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    if (strcmp(argv[1], "locks") == 0)
        takes_no_lock();
    else
        counts_exactly();
    MPI_Finalize();
    puts("OK");
    return 0;
}
