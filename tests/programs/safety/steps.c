/* A correct program that takes the steps named on its command line, and prints "result 4950".

   Before "init" every process takes them; after it only the last rank does, while the others wait
   for it in a collective. A round of communication follows each step. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OWN_FILES = 24 };

static int first_hoarded, last_hoarded, own_files;

static void require(int holds, const char *what)
{
    if (!holds) {
        printf("failed: %s\n", what);
        exit(99);
    }
}

/* Says so, and waits until the test has made the file $GATES/<name>. */
static void wait_at_gate(const char *name)
{
    char path[4096];

    snprintf(path, sizeof path, "%s/%s", getenv("GATES"), name);
    printf("at gate %s\n", name);
    fflush(stdout);
    while (access(path, F_OK) != 0) usleep(20000); /* GATE */
}

static void scribble(const char *pattern)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned *start = NULL, *end = NULL;
    char line[4096];

    while (!start && fgets(line, sizeof line, maps))
        if (strstr(line, "/dev/shm/mpiguard"))
            sscanf(line, "%p-%p", (void **)&start, (void **)&end);
    fclose(maps);
    require(start != NULL, "finding the record");
    for (unsigned *word = start; word < end; word++)
        *word = strcmp(pattern, "random") ? strtoul(pattern, NULL, 0) : (unsigned)mrand48();
}

static void hoard_descriptors(void)
{
    first_hoarded = last_hoarded = fcntl(STDOUT_FILENO, F_DUPFD, 0);
    for (int fd; (fd = fcntl(STDOUT_FILENO, F_DUPFD, 0)) >= 0;)
        last_hoarded = fd;
}

static void release_descriptors(void)
{
    struct stat out, other;

    fstat(STDOUT_FILENO, &out);
    for (int fd = first_hoarded; fd <= last_hoarded; fd++)
        if (fstat(fd, &other) == 0 && other.st_ino == out.st_ino && other.st_dev == out.st_dev)
            close(fd);
}

/* As a daemon would. The numbers then go to files that nobody else may write to or close. */
static void close_descriptors(void)
{
    for (int fd = 3; fd < 1024; fd++)
        close(fd);
    for (own_files = 0; own_files < OWN_FILES; own_files++)
        require(open("own.dat", O_WRONLY | O_CREAT, 0600) == 3 + own_files, "opening a file");
}

static void check_own_files(void)
{
    struct stat status;

    for (int fd = 3; fd < 3 + own_files; fd++)
        require(fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0,
                "keeping its own files to itself");
}

static void list_descriptors(void)
{
    int count = 0;

    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    printf("%d descriptors\n", count);
}

static void take_step(const char *step)
{
    const char *detail = strchr(step, '=') ? strchr(step, '=') + 1 : "";

    if (!strncmp(step, "gate=", 5))
        wait_at_gate(detail);
    else if (!strncmp(step, "scribble=", 9))
        scribble(detail);
    else if (!strncmp(step, "chdir=", 6))
        require(chdir(detail) == 0, step);
    else if (!strncmp(step, "sleep=", 6))
        require(sleep(atoi(detail)) == 0, "sleeping through");
    else if (!strcmp(step, "hoard"))
        hoard_descriptors();
    else if (!strcmp(step, "release"))
        release_descriptors();
    else if (!strcmp(step, "close"))
        close_descriptors();
    else if (!strcmp(step, "count"))
        list_descriptors();
    else
        require(0, step);
}

/* Uses each table of the record. */
static int communicate(int rank, int size)
{
    MPI_Request requests[2];
    MPI_Comm copy;
    int total = 0;

    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    for (int i = 0, received; i < 100; i += 33) {
        MPI_Irecv(&received, 1, MPI_INT, (rank + size - 1) % size, i, copy, &requests[0]);
        MPI_Isend(&i, 1, MPI_INT, (rank + 1) % size, i, copy, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        require(received == i, "receiving");
    }
    for (int i = rank; i < 100; i += size)
        total += i;
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, copy);
    MPI_Comm_free(&copy);
    return total;
}

int main(int argc, char **argv)
{
    int next = 1, rank, size;

    while (strcmp(argv[next], "init") != 0)
        take_step(argv[next++]);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int total = communicate(rank, size);
    while (++next < argc && strcmp(argv[next], "finalize") != 0) {
        if (rank == size - 1)
            take_step(argv[next]);
        require(communicate(rank, size) == total, "adding up");
    }
    check_own_files();
    MPI_Finalize();
    while (++next < argc)
        take_step(argv[next]);
    check_own_files();
    if (rank == 0)
        printf("result %d\n", total);
    return getenv("STATUS") ? atoi(getenv("STATUS")) : 0;
}
