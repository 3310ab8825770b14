/* Threads in MPI, on 2 ranks. Built with -DSERIALIZED it asks for that level, and otherwise for
   MPI_THREAD_MULTIPLE. */
#include "scenarios.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = 40 };

static MPI_Comm comms[THREADS];
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void run_threads(void *(*work)(void *))
{
    pthread_t threads[THREADS];

    for (long i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* All threads share one channel, where messages of different sizes race. Each has its own too. */
static void *exchange(void *argument)
{
    int id = (int)(long)argument, values[THREADS] = { 0 }, got[THREADS], sum;

    for (int round = 0; round < ROUNDS; round++) {
        union { int whole; float real; } either = { 0 };
        MPI_Request request;
        MPI_Datatype type;

        MPI_Type_contiguous(id + 1, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Isend(values, 1, type, next, 0, WORLD, &request);
        MPI_Type_free(&type);
        MPI_Recv(got, THREADS, MPI_INT, round % 2 ? previous : MPI_ANY_SOURCE, 0, WORLD, IGNORE);
        MPI_Wait(&request, IGNORE);
        MPI_Sendrecv_replace(&either, 1, id % 2 ? MPI_FLOAT : MPI_INT, next, 0, previous, 0, comms[id],
                             IGNORE);
        MPI_Allreduce(&id, &sum, 1, MPI_INT, MPI_SUM, comms[id]);
        EXPECT(sum == size * id);
    }
    return NULL;
}

static void concurrent(void)
{
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    run_threads(exchange);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&comms[i]);
}

static void *take_turns(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&turn);
        MPI_Barrier(MPI_COMM_SELF);
        pthread_mutex_unlock(&turn);
    }
    return unused;
}

static void in_turns(void)
{
    run_threads(take_turns);
}

static void *intrude(void *unused)
{
    int number;

    pthread_mutex_lock(&turn);
    MPI_Comm_size(WORLD, &number); /* INTRUDES */
    pthread_mutex_unlock(&turn);
    return unused;
}

/* The main thread is surely inside MPI while its reduction runs. */
static void let_intruder_in(void *in, void *out, int *count, MPI_Datatype *type)
{
    pthread_t thread;

    (void)in, (void)out, (void)count, (void)type;
    pthread_create(&thread, NULL, intrude, NULL);
    pthread_join(thread, NULL);
}

static void at_once(void)
{
    MPI_Op op;

    MPI_Op_create(let_intruder_in, 1, &op);
    if (me == 1)
        MPI_Reduce_local(&next, &previous, 1, MPI_INT, op); /* IS_INSIDE */
    MPI_Op_free(&op);
}

#ifdef SERIALIZED
MAIN(MPI_THREAD_SERIALIZED, SCENARIO(in_turns), SCENARIO(at_once))
#else
MAIN(MPI_THREAD_MULTIPLE, SCENARIO(concurrent), SCENARIO(at_once))
#endif
