/* usage: cycle MODE...
   Ranks 0 and 1 receive from each other under MPI_THREAD_MULTIPLE. Each mode gives rank 0 other
   threads. The modes up to "ends_late" leave the deadlock as it is. The others send the
   missing message, once the file "gate" exists in $GATES. With "main_ends" last, rank 0 leaves
   the receiving to its other threads. */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t shared_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_t main_thread;
static sem_t semaphore;
static char gate[4096];

static int is_open(void)
{
    return access(gate, F_OK) == 0;
}

static void send(void)
{
    MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
}

static void receive(int peer, int tag)
{
    MPI_Recv(NULL, 0, MPI_INT, peer, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* RECEIVE */
}

static void *wants_mutex(void *unused)
{
    pthread_mutex_lock(&mutex); /* MUTEX */
    send();
    return unused;
}

static void *wants_shared_lock(void *unused)
{
    pthread_rwlock_rdlock(&shared_lock);
    send();
    return unused;
}

static void *receives_too(void *unused);

static void receive_once(void)
{
    receives_too(NULL);
}

static void *initialises(void *unused)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, receive_once);
    return unused;
}

static void *joins_main(void *unused)
{
    pthread_join(main_thread, NULL);
    return unused;
}

static void *receives_too(void *unused)
{
    receive(1, 1);
    return unused;
}

static void *leaves_idle_pool(void *unused)
{
#pragma omp parallel num_threads(2)
    usleep(1000);
    return joins_main(unused);
}

static void *ends_late(void *unused)
{
    while (!is_open())
        usleep(10000);
    return unused;
}

static void *sleeps(void *unused)
{
    while (!is_open())
        usleep(10000); /* SLEEP */
    send();
    return unused;
}

static void *tries_lock_with_timeout(void *unused)
{
    struct timespec until;

    do {
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += 3;
    } while (pthread_mutex_timedlock(&mutex, &until) != 0 && !is_open());
    send();
    return unused;
}

static void post_if_open(int signal)
{
    (void)signal;
    if (is_open())
        sem_post(&semaphore);
}

/* The handler runs on a thread in MPI, so this one never stirs. */
static void *waits_for_handler(void *unused)
{
    sigset_t alarm_only;

    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm_only, NULL);
    signal(SIGALRM, post_if_open);
    setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200000 }, { 0, 200000 } }, NULL);
    while (sem_wait(&semaphore) != 0)
        continue;
    setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
    send();
    return unused;
}

/* The master sleeps in the OpenMP library, while a worker has its task. */
static void *gives_task_to_pool(void *unused)
{
#pragma omp parallel num_threads(3)
#pragma omp master
#pragma omp task
    sleeps(NULL);
    return unused;
}

/* A worker that spins here could be about to take a task. */
static void *waits_in_region(void *unused)
{
#pragma omp parallel num_threads(2)
#pragma omp master
    receive(1, 1);
    return unused;
}

/* Each thread lives only to start the next. */
static void *hands_on(void *unused)
{
    pthread_t next;

    if (is_open())
        return sleeps(unused);
    pthread_create(&next, NULL, hands_on, NULL);
    pthread_detach(next);
    return unused;
}

static const struct {
    const char *name;
    void *(*routine)(void *);
} modes[] = {
    { "mutex", wants_mutex },
    { "rwlock", wants_shared_lock },
    { "once", initialises },
    { "join", joins_main },
    { "receiver", receives_too },
    { "pool", leaves_idle_pool },
    { "region", waits_in_region },
    { "ends_late", ends_late },

    { "sleeps", sleeps },
    { "timed", tries_lock_with_timeout },
    { "handler", waits_for_handler },
    { "task", gives_task_to_pool },
    { "hands_on", hands_on },
};

int main(int argc, char **argv)
{
    int rank, provided;
    pthread_t thread;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    snprintf(gate, sizeof gate, "%s/gate", getenv("GATES"));
    main_thread = pthread_self();
    sem_init(&semaphore, 0, 0);
    pthread_mutex_lock(&mutex);
    pthread_rwlock_wrlock(&shared_lock);
    for (int i = 1; i < argc && rank == 0; i++)
        for (size_t mode = 0; mode < sizeof modes / sizeof *modes; mode++)
            if (strcmp(argv[i], modes[mode].name) == 0)
                pthread_create(&thread, NULL, modes[mode].routine, NULL);
    if (rank == 0 && strcmp(argv[argc - 1], "main_ends") == 0)
        pthread_exit(NULL);
    receive(1 - rank, 0);
    if (rank == 1)
        MPI_Ssend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    usleep(100000); /* for the sender to return */
    MPI_Finalize();
    return 0;
}
