/* Rules that hold even under MPI_THREAD_MULTIPLE, on 2 ranks. See guilty.c for the marks. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int me;

static void *meet(void *comm)
{
    MPI_Barrier(*(MPI_Comm *)comm); /* AT_ONCE */
    return NULL;
}

static void *finalize(void *unused)
{
    MPI_Finalize(); /* EXPECT thread-level 1: outside the main thread */
    return unused;
}

static void *reduce(void *comm)
{
    int sum;

    for (int i = 0; i < 20; i++)
        MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, *(MPI_Comm *)comm);
    return NULL;
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Comm comm;
    pthread_t thread;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);

    /* At once on two communicators, and then in turns on one. */
    pthread_create(&thread, NULL, reduce, &comm);
    reduce(&(MPI_Comm){ MPI_COMM_WORLD });
    pthread_join(thread, NULL);
    reduce(&comm);

    /* Rank 1 never joins, so both threads of rank 0 stay in the barrier. */
    if (argc > 1 && strcmp(argv[1], "at_once") == 0) {
        if (me == 1)
            pause();
        pthread_create(&thread, NULL, meet, &comm);
        meet(&comm);
    }
    MPI_Comm_free(&comm);
    if (me == 0) {
        MPI_Finalize();
        puts("OK");
    } else {
        pthread_create(&thread, NULL, finalize, NULL);
        pthread_join(thread, NULL);
    }
}
