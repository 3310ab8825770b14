/* More requests, communicators and threads than a record can hold, each followed by a cycle of
   receives that only the look-alike breaks. See scenario.h. */
#include "scenario.h"

#include <pthread.h>

enum { REQUESTS = 1000 * 1000, COMMS = 100 * 1000, THREADS = 256 };

static void ring(void)
{
    late(0);
    if (me == 0 && !guilty)
        MPI_Send(&me, 1, MPI_INT, right, 1, WORLD);
    MPI_Recv(&value, 1, MPI_INT, left, 1, WORLD, MPI_STATUS_IGNORE); /* RING */
    if (me != 0)
        MPI_Send(&me, 1, MPI_INT, right, 1, WORLD);
}

/* The send's receive is among those that the record has no room for. */
static void requests(void)
{
    int count = getenv("REQUESTS") ? atoi(getenv("REQUESTS")) : REQUESTS;
    MPI_Request *pending = malloc(sizeof *pending * (size_t)(count + 1));

    for (int i = 0; me == 1 && i < count; i++)
        MPI_Irecv(NULL, 0, MPI_INT, 0, 2, MPI_COMM_SELF, &pending[i]);
    if (me == 1) {
        MPI_Irecv(incoming, LARGE, MPI_CHAR, 0, guilty ? 4 : 3, WORLD, &pending[count]);
        for (int i = 0; !guilty && i < count; i++)
            MPI_Send(NULL, 0, MPI_INT, 0, 2, MPI_COMM_SELF);
    }
    late(0);
    if (me == 0)
        MPI_Send(outgoing, LARGE, MPI_CHAR, 1, 3, WORLD); /* UNSEEN_RECEIVE */
    MPI_Barrier(WORLD);
    if (me == 1)
        MPI_Waitall(count + 1, pending, MPI_STATUSES_IGNORE);
    free(pending);
}

static void communicators(void)
{
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm copy;
        MPI_Comm_dup(i % 1000 ? MPI_COMM_SELF : WORLD, &copy);
        MPI_Barrier(copy);
        MPI_Comm_free(&copy);
    }
    ring();
}

static pthread_barrier_t all_started, all_done;

static void *exchange(void *unused)
{
    int token = 0;

    MPI_Sendrecv_replace(&token, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_PROC_NULL, 0, WORLD,
                         MPI_STATUS_IGNORE);
    pthread_barrier_wait(&all_started);
    pthread_barrier_wait(&all_done);
    return unused;
}

static void threads(void)
{
    pthread_t started[THREADS];

    pthread_barrier_init(&all_started, NULL, THREADS + 1);
    pthread_barrier_init(&all_done, NULL, THREADS + 1);
    for (int i = 0; me == 1 && i < THREADS; i++)
        pthread_create(&started[i], NULL, exchange, NULL);
    if (me == 1)
        pthread_barrier_wait(&all_started);
    ring();
    if (me == 1)
        pthread_barrier_wait(&all_done);
    for (int i = 0; me == 1 && i < THREADS; i++)
        pthread_join(started[i], NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(requests), SCENARIO(communicators), SCENARIO(threads), { 0 }
    };
    bool threaded = is_chosen("threads", argc, argv);

    return run_scenarios(argc, argv, threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, scenarios);
}
