/* Hangs under MPI_THREAD_MULTIPLE, and their look-alikes. See scenario.h. */
#include "scenario.h"

#include <pthread.h>

static void *reduce_alone(void *comm)
{
    int sum;

    late(1);
    if (guilty && me == 1)
        MPI_Barrier(*(MPI_Comm *)comm); /* OTHER_CALL */
    MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, *(MPI_Comm *)comm);
    return NULL;
}

/* Two threads may use two communicators in either order. */
static void other_call(void)
{
    MPI_Comm second;
    pthread_t thread;

    MPI_Comm_dup(WORLD, &second);
    pthread_create(&thread, NULL, reduce_alone, &second);
    late(0);
    MPI_Barrier(WORLD);
    pthread_join(thread, NULL);
    MPI_Comm_free(&second);
}

static void peer_finalized(void)
{
    late(2);
    if (me == 0)
        MPI_Recv(&value, 1, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE); /* PEER_FINALIZED */
    if (me == 2 && !guilty)
        MPI_Send(&me, 1, MPI_INT, 0, 0, WORLD);
}

static void *listen_for_stop(void *unused)
{
    int stop;

    MPI_Recv(&stop, 1, MPI_INT, MPI_ANY_SOURCE, 99, WORLD, MPI_STATUS_IGNORE);
    return unused;
}

/* Every rank has a thread that waits for anybody, and that is nobody's fault. */
static void listeners(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, listen_for_stop, NULL);
    late(2);
    while (guilty && me == 2)
        pause(); /* LISTENERS */
    MPI_Barrier(WORLD);
    MPI_Send(&me, 1, MPI_INT, me, 99, WORLD);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(other_call), SCENARIO(peer_finalized), SCENARIO(listeners), { 0 }
    };
    return run_scenarios(argc, argv, MPI_THREAD_MULTIPLE, scenarios);
}
