// Ranks 0 and 1 receive from each other while they initialise a static variable, for which a second
// thread waits.
#include <mpi.h>
#include <thread>

static int receive()
{
    int rank, value;

    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return value;
}

static int setting()
{
    static int value = receive();

    return value;
}

int main(int argc, char **argv)
{
    int provided;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    std::thread other(setting);
    setting();
    other.join();
    return MPI_Finalize();
}
