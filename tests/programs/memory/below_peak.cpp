// Rank 1 fills memory with new, after a higher peak and many temporaries, and is killed.
#include <csignal>
#include <mpi.h>
#include <unistd.h>
#include <vector>

int main(int argc, char **argv)
{
    const size_t mib = 1 << 20;
    int world_rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    if (world_rank != 1)
        return MPI_Finalize();
    std::vector<char>().reserve(400 * mib);
    for (int i = 0; i < 2000; i++)
        std::vector<char>().reserve(mib);
    for (int i = 0; i < 60; i++)
        new std::vector<char>(2 * mib); // KEPT
    sleep(1);                           // for the monitor to see its size
    return raise(SIGKILL);
}
