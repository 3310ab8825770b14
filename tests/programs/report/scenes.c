/* Jobs for the tests of `mpiguard report` and `mpiguard status`.

   scenes deadlock     rank 1 is in the wrong collective, on a communicator with a hostile name
   scenes late FILE    rank 1 keeps the others waiting until FILE exists
   scenes busy FILE    all ranks make calls until FILE exists */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int global_sum(MPI_Comm comm, int value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm); /* SUM */
    return value;
}

static void await_file(const char *path)
{
    while (access(path, F_OK) != 0)
        usleep(20000); /* LATE */
}

static void deadlock(int world_rank)
{
    MPI_Comm comm;
    MPI_Request request;
    int never_sent;

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, "\"</script><img src=x>\033[31m\xff");
    MPI_Irecv(&never_sent, 1, MPI_INT, 0, 77, comm, &request); /* POSTED */
    global_sum(comm, 1);
    if (world_rank == 1)
        MPI_Barrier(comm); /* WRONG */
    else
        global_sum(comm, 1);
}

int main(int argc, char **argv)
{
    int world_rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        fputs("started\n", stderr);

    if (strcmp(argv[1], "deadlock") == 0) {
        deadlock(world_rank);
    } else if (strcmp(argv[1], "late") == 0) {
        if (world_rank == 1)
            await_file(argv[2]);
        global_sum(MPI_COMM_WORLD, 1);
    } else {
        while (global_sum(MPI_COMM_WORLD, access(argv[2], F_OK) == 0) == 0)
            usleep(1000);
    }
    MPI_Finalize();
    return 0;
}
