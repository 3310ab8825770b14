// The same as thread_rules.c, with the threads of C++.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstdio>
#include <thread>
#include <unistd.h>

template <typename Work> static void in_two_threads(Work work)
{
    std::thread second(work, 1);

    work(0);
    second.join();
}

int main(int argc, char **argv)
{
    int me, provided, failures = 0;
    MPI_Comm comms[2] = { MPI_COMM_WORLD };

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    in_two_threads([&](int thread) {
        for (int i = 0, sum; i < 20; i++)
            MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, comms[thread]);
    });
    if (argc > 1 && me == 1)
        pause();
    if (argc > 1)
        in_two_threads([&](int) { failures += MPI_Barrier(comms[1]); }); // AT_ONCE
    MPI_Comm_free(&comms[1]);
    in_two_threads([&](int thread) {
        if (thread == me)
            failures += MPI_Finalize(); // EXPECT thread-level 1: outside the main thread
    });
    std::puts("OK");
    return failures;
}
