/* Correct: its threads wait in several ways until the file "gate" appears. It fails if a system
   call does, or if one returns early. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile int is_open, failures;
static int queue, other_queue, ends[2];

static void expect(int condition)
{
    failures += !condition;
}

static void *wait_long(void *unused)
{
    expect(epoll_wait(queue, &(struct epoll_event){ 0 }, 1, -1) == 1); /* EPOLL */
    return unused;
}

static void *wait_often(void *unused)
{
    while (!is_open)
        expect(epoll_wait(other_queue, &(struct epoll_event){ 0 }, 1, 20) == 0);
    return unused;
}

static void *wait_for_signal(void *unused)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGWINCH);
    expect(sigwaitinfo(&set, NULL) == SIGWINCH); /* SIGNAL */
    return unused;
}

/* flock makes no frame. Here its caller has two calls of it. */
static APART void update(void)
{
    int fd = open("lock", O_RDONLY);
    expect(flock(fd, LOCK_EX) == 0); /* LOCK */
    expect(flock(fd, LOCK_UN) == 0);
}

static void *lock_in_helper(void *unused)
{
    update(); /* UPDATE */
    expect(is_open);
    return unused;
}

/* And here the caller is called through a pointer. */
static void *lock_directly(void *unused)
{
    int fd = open("lock", O_RDONLY);
    expect(flock(fd, LOCK_SH) == 0); /* SHARE */
    close(fd);
    return unused;
}

/* Nothing tells these calls apart. */
static APART void lock_twice(void)
{
    int fd = open("lock", O_RDONLY);
    expect(flock(fd, LOCK_SH) == 0);
    expect(flock(fd, LOCK_SH) == 0); /* NOT_YET */
    close(fd);
}

static void *lock_ambiguously(void *unused)
{
    lock_twice(); /* TWICE */
    expect(is_open);
    return unused;
}

static void *read_clock(void *unused)
{
    struct timespec now;
    /* clang-format off */
    while (!is_open) clock_gettime(CLOCK_MONOTONIC, &now); /* CLOCK */
    /* clang-format on */
    return unused;
}

int main(int argc, char **argv)
{
    enum { THREADS = 7 };
    void *(*routines[THREADS])(void *) = { wait_for_signal, wait_long,     wait_often,
                                           lock_in_helper,  lock_directly, lock_ambiguously,
                                           read_clock };
    pthread_t threads[THREADS];
    sigset_t set;
    int provided, lock = open("lock", O_RDONLY | O_CREAT, 0600);

    sigemptyset(&set);
    sigaddset(&set, SIGWINCH);
    sigprocmask(SIG_BLOCK, &set, NULL);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    expect(flock(lock, LOCK_EX) == 0 && pipe(ends) == 0);
    queue = epoll_create1(0);
    other_queue = epoll_create1(0);
    epoll_ctl(queue, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){ .events = EPOLLIN });
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, routines[i], NULL);
    puts("ready");
    fflush(stdout);
    while (access("gate", F_OK) != 0)
        expect(usleep(200000) == 0);

    is_open = 1;
    expect(write(ends[1], "x", 1) == 1 && flock(lock, LOCK_UN) == 0);
    pthread_kill(threads[0], SIGWINCH);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Finalize();
    return failures != 0;
}
