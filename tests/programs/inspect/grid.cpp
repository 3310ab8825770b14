// Rank 1 sleeps inside the standard library, whose templates are compiled into the program.
#include <chrono>
#include <mpi.h>
#include <thread>

namespace mesh {
template <typename T> struct Grid {
    void exchange(int rank)
    {
        if (rank == 1)
            std::this_thread::sleep_for(std::chrono::hours(1)); // SLEEP
        MPI_Barrier(MPI_COMM_WORLD);
    }
};
}

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    mesh::Grid<double>().exchange(rank);
    return MPI_Finalize();
}
