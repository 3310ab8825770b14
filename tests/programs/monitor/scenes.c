/* Jobs for the monitor to watch: `scenes CUES SCENE [RANK]`, where RANK is the one that acts.

   Every rank first says "rank R pid P on HOST", and rank 0 then "ready". A test steers a scene by
   creating files in the folder CUES. */
#define _GNU_SOURCE
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int me, actor;
static const char *cues;

static int is_cued(const char *cue)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", cues, cue);
    return access(path, F_OK) == 0;
}

static void await_cue(const char *cue)
{
    while (!is_cued(cue))
        usleep(10000); /* AWAY */
}

static void sum(void)
{
    int total;
    MPI_Allreduce(&me, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* SUM */
}

static void work(long microseconds)
{
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    while ((now.tv_sec - start.tv_sec) * 1000000 + (now.tv_nsec - start.tv_nsec) / 1000 <
           microseconds);
}

static void step_until(const char *cue)
{
    for (int stop = 0; !stop; usleep(5000)) {
        int seen = me == 0 && is_cued(cue);
        MPI_Allreduce(&seen, &stop, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD); /* STEP */
    }
}

static void healthy(void)
{
    sum();
}

static void busy(void)
{
    step_until("end");
}

static void deadlock(void)
{
    if (me == actor)
        MPI_Barrier(MPI_COMM_WORLD); /* STRAY */
    sum();
}

/* Ranks 0 and 1 wait for each other while the rest go on working. */
static void partial_deadlock(void)
{
    MPI_Comm rest;
    int word = 0;
    MPI_Comm_split(MPI_COMM_WORLD, me < 2, me, &rest);
    if (me < 2)
        MPI_Recv(&word, 1, MPI_INT, 1 - me, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (;; usleep(5000))
        MPI_Barrier(rest);
}

static void stall(void)
{
    if (me == actor)
        await_cue("go");
    sum();
}

static void stall_then_deadlock(void)
{
    stall();
    step_until("again");
    deadlock();
}

static void crash(void)
{
    if (me == actor)
        *(volatile int *)NULL = 0; /* CRASH */
    sum();
}

/* The others sleep outside MPI, so nothing seems wrong on their hosts. */
static void lone_crash(void)
{
    if (me != actor)
        await_cue("end");
    crash();
}

static void early_exit(void)
{
    if (me == actor)
        exit(0);
    sum();
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void *sleep_and_save(void *unused)
{
    await_cue("end");
    dprintf(STDOUT_FILENO, "saved\n");
    return unused;
}

/* Between two writes it waits for an event, just as an idle thread does. */
static void *save_bit_by_bit(void *unused)
{
    int never[2];
    if (pipe(never) != 0)
        abort();
    while (poll(&(struct pollfd){ .fd = never[0], .events = POLLIN }, 1, 500) == 0 && !is_cued("end"))
        dprintf(STDOUT_FILENO, ".");
    return sleep_and_save(unused);
}

static void early_exit_beside(void *(*body)(void *))
{
    pthread_t thread;
    if (me != actor)
        pthread_create(&thread, NULL, body, NULL);
    early_exit();
}

static void early_exit_beside_an_idle_thread(void)
{
    early_exit_beside(idle);
}

static void early_exit_beside_a_sleeper(void)
{
    early_exit_beside(sleep_and_save);
}

static void early_exit_beside_a_writer(void)
{
    early_exit_beside(save_bit_by_bit);
}

/* Ranks 0 and 2 have work left that does not need the actor. */
static void early_exit_of_all(void)
{
    if (me == 0)
        await_cue("end");
    if (me != actor) {
        int word = 0;
        if (me == 0)
            MPI_Send(&word, 1, MPI_INT, 2, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        dprintf(STDOUT_FILENO, "done\n");
    }
    exit(0);
}

static void mismatch(void)
{
    int total;
    MPI_Allreduce(&me, &total, 1, MPI_INT, me == actor ? MPI_MAX : MPI_SUM, MPI_COMM_WORLD);
}

static void mismatch_and_go_on(void)
{
    mismatch();
    busy();
}

static void probe_until_cued(void (*between_probes)(void))
{
    int arrived;
    for (int round = 0; round % 16 || !is_cued("end"); round++) {
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE); /* PROBE */
        between_probes();
    }
}

static void compute_a_little(void)
{
    work(300);
}

static void doze(void)
{
    usleep(50000);
}

static void compute_and_probe(void)
{
    probe_until_cued(compute_a_little);
}

static void doze_and_probe(void)
{
    probe_until_cued(doze);
}

/* As a program does that saves its state when the scheduler warns it. */
static void survive_term(void)
{
    busy();
}

static const struct {
    const char *name;
    void (*play)(void);
} scenes[] = {
#define SCENE(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }
    SCENE(healthy),
    SCENE(busy),
    SCENE(deadlock),
    SCENE(partial_deadlock),
    SCENE(stall),
    SCENE(stall_then_deadlock),
    SCENE(crash),
    SCENE(lone_crash),
    SCENE(early_exit),
    SCENE(early_exit_beside_an_idle_thread),
    SCENE(early_exit_beside_a_sleeper),
    SCENE(early_exit_beside_a_writer),
    SCENE(early_exit_of_all),
    SCENE(mismatch),
    SCENE(mismatch_and_go_on),
    SCENE(compute_and_probe),
    SCENE(doze_and_probe),
    SCENE(survive_term),
};

int main(int argc, char **argv)
{
    char host[256] = "";
    size_t scene = 0;
    while (argc > 2 && scene < sizeof scenes / sizeof *scenes &&
           strcmp(scenes[scene].name, argv[2]))
        scene++;
    if (argc < 3 || scene == sizeof scenes / sizeof *scenes)
        return 2;
    cues = argv[1];
    actor = argc > 3 ? atoi(argv[3]) : 1;

    MPI_Init(&argc, &argv);
    if (scenes[scene].play == survive_term)
        signal(SIGTERM, SIG_IGN);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    gethostname(host, sizeof host - 1);
    dprintf(STDOUT_FILENO, "rank %d pid %d on %s\n", me, getpid(), host);
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == 0)
        dprintf(STDOUT_FILENO, "ready\n");
    scenes[scene].play();
    MPI_Finalize();
    return 0;
}
