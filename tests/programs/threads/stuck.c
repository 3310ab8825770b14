/* usage: stuck MODE...
   Rank 0 waits in a barrier. Each other rank takes one mode, and gets stuck or fails in that way.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t has_lock;

static void *keeps_lock(void *unused)
{
    pthread_mutex_lock(&mutex);
    pthread_barrier_wait(&has_lock);
    sleep(1000);
    return unused;
}

static void wait_for_lock(void)
{
    pthread_t thread;

    pthread_barrier_init(&has_lock, NULL, 2);
    pthread_create(&thread, NULL, keeps_lock, NULL);
    pthread_barrier_wait(&has_lock);
    pthread_mutex_lock(&mutex);
}

static void wait_for_child(void)
{
    if (popen("seq 1000000; true", "r"))
        wait(NULL);
}

static void read_from_child(void)
{
    fgetc(popen("exec sleep 1000", "r"));
}

static void wait_for_file_lock(void)
{
    flock(open("results", O_RDWR), LOCK_EX);
}

static void open_fifo(void)
{
    mkfifo("mesh.fifo", 0600);
    open("mesh.fifo", O_RDONLY);
}

static void retry_write(void)
{
    for (int fd = open("/dev/full", O_WRONLY); write(fd, "", 1) < 0;)
        sleep(1);
}

/* Returns the lowest that it has opened. */
static int use_up_descriptors(void)
{
    int first = open("results", O_RDONLY);

    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 200, 200 });
    while (open("results", O_RDONLY) >= 0)
        continue;
    return first;
}

static void crash_without_descriptors(void)
{
    use_up_descriptors();
    raise(SIGSEGV);
}

static void crash_after_recovering(void)
{
    int first = use_up_descriptors();

    for (int fd = first + 100; fd < 200; fd++)
        close(fd);
    raise(SIGSEGV);
}

static void abort_at_large_file(void)
{
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4 << 20, 4 << 20 });
    if (pwrite(open("results", O_WRONLY), "", 1, 8 << 20) < 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
}

static void exit_without_processes(void)
{
    setrlimit(RLIMIT_NPROC, &(struct rlimit){ 1, 1 });
    if (fork() <= 0)
        exit(1);
}

static const struct {
    const char *name;
    void (*action)(void);
} modes[] = {
    { "lock", wait_for_lock },
    { "child", wait_for_child },
    { "pipe", read_from_child },
    { "file_lock", wait_for_file_lock },
    { "fifo", open_fifo },
    { "disk", retry_write },
    { "descriptors", crash_without_descriptors },
    { "recovered", crash_after_recovering },
    { "file_size", abort_at_large_file },
    { "processes", exit_without_processes },
};

/* Rank 0 returns once the others have made their last call. */
static void arrive(int rank, int size)
{
    char name[32];

    for (int other = 1; other < size; other++) {
        snprintf(name, sizeof name, "arrived%d", other);
        if (rank == other)
            mkdir(name, 0700);
        while (rank == 0 && access(name, F_OK) != 0)
            usleep(10000);
    }
}

int main(int argc, char **argv)
{
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0)
        flock(open("results", O_RDWR | O_CREAT, 0600), LOCK_EX);
    MPI_Barrier(MPI_COMM_WORLD);
    arrive(rank, size);
    for (size_t mode = 0; rank > 0 && mode < sizeof modes / sizeof *modes; mode++)
        if (strcmp(argv[rank], modes[mode].name) == 0)
            modes[mode].action();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
