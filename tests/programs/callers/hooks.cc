// Rank 1 makes one sum too many, in a lambda that std::function calls. Run on 3 ranks.
#include <functional>
#include <mpi.h>

struct Solver {
    int rank;
    volatile double total;

    double sum(double mine)
    {
        MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        return mine;
    }

    void log()
    {
        if (rank == 1)
            total = sum(2);
    }
};

std::function<void()> hook;

int main(int argc, char **argv)
{
    Solver solver{};

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &solver.rank);
    hook = [&] { solver.log(); };
    for (int step = 0; step < 20; step++) {
        if (step == 3)
            hook(); // HOOK
        solver.total = solver.sum(1);
    }
    return MPI_Finalize();
}
