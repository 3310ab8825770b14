/* Prints rank 0's address space in KiB, its threads and its open descriptors, after some traffic.
 */
#include <dirent.h>
#include <mpi.h>
#include <stdio.h>

static int entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = 0;

    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

int main(int argc, char **argv)
{
    MPI_Request request;
    long kib = 0;
    char line[256];
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        sscanf(line, "VmSize: %ld", &kib);
    fclose(status);
    if (rank == 0)
        printf("%ld %d %d\n", kib, entries("/proc/self/task"), entries("/proc/self/fd"));
    return MPI_Finalize();
}
