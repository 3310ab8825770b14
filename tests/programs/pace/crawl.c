/* Jobs that crawl or stop. Usage: crawl MODE FILE.

   The ranks pass a value round a ring until FILE exists. They sleep rather than compute, so that
   a busy host makes no straggler of its own.

   even   All ranks take equally long.
   slow   Rank 1 takes far longer than the others.
   stuck  After 100 quick steps, rank 1 waits for FILE.
   fifo   After one step, all ranks open FILE, which is a FIFO without a writer. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void chemistry(int us)
{
    usleep(us); /* CHEMISTRY */
}

static void await_file(const char *path)
{
    while (access(path, F_OK) != 0)
        usleep(200000); /* STUCK */
}

static void read_mesh(const char *path)
{
    open(path, O_RDONLY); /* MESH */
}

int main(int argc, char **argv)
{
    int rank, size, done = 0, value;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 0; !done; step++) {
        if (!strcmp(argv[1], "even"))
            chemistry(20000);
        if (!strcmp(argv[1], "slow") && rank == 1)
            chemistry(100000);
        if (!strcmp(argv[1], "stuck") && rank == 1 && step == 100)
            await_file(argv[2]);
        if (!strcmp(argv[1], "fifo") && step == 1)
            read_mesh(argv[2]);
        MPI_Sendrecv(&step, 1, MPI_INT, (rank + 1) % size, 0, &value, 1, MPI_INT,
                     (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        done = strcmp(argv[1], "fifo") != 0 && access(argv[2], F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        if (step == 0 && rank == 0) {
            puts("started");
            fflush(stdout);
        }
    }
    return MPI_Finalize();
}
