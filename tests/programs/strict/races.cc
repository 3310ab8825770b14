// One-sided calls, wildcards and a persistent reduction in C++, on 3 ranks. See guilty.c for the
// marks. Every other call is correct.
#define OMPI_SKIP_MPICXX
#include "turns.h"

#include <array>
#include <cmath>
#include <iostream>
#include <vector>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

struct Window {
    MPI_Win win;

    explicit Window(std::vector<int> &memory)
    {
        MPI_Win_create(memory.data(), memory.size() * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &win); // EXPECT window-memory 0-2: freed before MPI_Win_fence
    }
    ~Window() { MPI_Win_free(&win); }
    void fence() { MPI_Win_fence(0, win); }
};

static void conflicts()
{
    std::vector<int> memory(16);
    std::array<int, 2> values{ 1, 2 }, results{};
    Window window(memory);

    window.fence();
    MPI_Put(values.data(), 2, MPI_INT, 0, 2 * me, 2, MPI_INT, window.win);
    MPI_Accumulate(values.data(), 2, MPI_INT, 1, 0, 2, MPI_INT, MPI_SUM, window.win);
    window.fence();
    if (me > 0)
        MPI_Put(values.data(), 2, MPI_INT, 0, me, 2, MPI_INT, window.win); // EXPECT access-conflict 1-2: bytes 8 to 11
    window.fence();
    MPI_Get(results.data(), 2, MPI_INT, next, 8, 2, MPI_INT, window.win); // EXPECT receive-buffer-changed 0-2: changed
    results.fill(-1);
    {
        std::vector<int> gone(4, me);
        MPI_Put(gone.data(), 4, MPI_INT, next, 12, 4, MPI_INT, window.win); // EXPECT send-buffer-changed 0-2: freed
    }
    window.fence();
}

static void moved_memory()
{
    std::vector<int> memory(16);
    Window window(memory);

    memory.resize(4096);
    window.fence();
}

static void wildcard_race()
{
    std::vector<int> got(2);

    if (!begin_with_numbers())
        return;
    MPI_Recv(got.data(), got.size(), MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE); // EXPECT wildcard-race 0: could have taken rank 2's
    std::cout << "got " << got[0] << std::endl;
    MPI_Recv(&got[0], 2, MPI_INT, size - 1, 0, comm, MPI_STATUS_IGNORE);
}

static void wildcard_by_a_reference()
{
    int got;
    const int &sender = got;

    if (!begin_with_numbers())
        return;
    MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    MPI_Recv(&got, 1, MPI_INT, 3 - sender, 0, comm, MPI_STATUS_IGNORE);
}

static void wildcard_by_a_lambda()
{
    std::array<int, 1> got;
    auto other = [&] { return 3 - got[0]; };

    if (!begin_with_numbers())
        return;
    MPI_Recv(got.data(), 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    MPI_Recv(got.data(), 1, MPI_INT, other(), 0, comm, MPI_STATUS_IGNORE);
}

// Only a start reads the input, and the ranks that pass the NaN on are not to blame.
static void persistent_nan()
{
    double value = NAN, sum;
    MPI_Request request;

#if MPI_VERSION < 4
#define MPI_Allreduce_init MPIX_Allreduce_init
#endif
    MPI_Allreduce_init(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD, MPI_INFO_NULL, &request); // WARNING EXPECT nan 1: into MPI_SUM
    value = 0;
    for (int turn = 0; turn < 4; turn++) {
        value = me == 1 && turn == 2 ? NAN : value;
        MPI_Start(&request);
        MPI_Wait(&request, IGNORE);
        value = sum;
    }
    MPI_Request_free(&request);
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(conflicts), SCENARIO(moved_memory), SCENARIO(wildcard_race),
     SCENARIO(wildcard_by_a_reference), SCENARIO(wildcard_by_a_lambda), SCENARIO(persistent_nan),
     SCENARIO(end))
