/* Before MPI_Init, rank 1 does what the argument names; with "help", all ranks leave. With "late",
   the others compute for a while first. With "outlived" they compute until rank 1 has gone, and
   then say whether the monitor still has its record. */
#include <fcntl.h>
#include <glob.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

/* Rank 1 holds a lock to its end. */
static int outlive(int odd)
{
    char pattern[64], pid[16] = "";
    glob_t records;
    int fd = open("lock", O_RDWR | O_CREAT, 0600);

    if (odd) {
        flock(fd, LOCK_EX);
        dprintf(fd, "%d", getpid());
        while (access("seen", F_OK) != 0)
            continue;
        return 0;
    }
    while (pread(fd, pid, sizeof pid - 1, 0) <= 0)
        continue;
    close(creat("seen", 0600));
    while (flock(fd, LOCK_EX | LOCK_NB) != 0)
        continue;
    snprintf(pattern, sizeof pattern, "/dev/shm/mpiguard-*/r*%s*", pid);
    puts(glob(pattern, 0, NULL, &records) == 0 ? "kept" : "dropped");
    return 0;
}

int main(int argc, char **argv)
{
    int odd = atoi(getenv(getenv("PMI_RANK") ? "PMI_RANK" : "OMPI_COMM_WORLD_RANK")) == 1;

    if (strcmp(argv[1], "help") == 0)
        return argc > 2 ? atoi(argv[2]) : 0;
    if (strcmp(argv[1], "outlived") == 0)
        return outlive(odd);
    if (odd && (strcmp(argv[1], "exits") == 0 || strcmp(argv[1], "late") == 0))
        exit(argc > 2 ? atoi(argv[2]) : 0); /* EXIT */
    while (strcmp(argv[1], "late") == 0 && clock() < CLOCKS_PER_SEC / 20)
        continue;
    if (odd && strcmp(argv[1], "blocks") == 0)
        pause(); /* BLOCK */
    if (odd && strcmp(argv[1], "vanishes") == 0)
        execlp("true", "true", (char *)NULL);
    MPI_Init(&argc, &argv);
    return MPI_Finalize();
}
