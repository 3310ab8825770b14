// Rank 1 of 2 does what the argument names, which a clue should tell. "innocent" does the harmless
// look-alikes, and then crashes for no such reason.
#define OMPI_SKIP_MPICXX
#include <mpi.h>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

#define WORLD MPI_COMM_WORLD

static int me, value;

struct Finalizer {
    ~Finalizer() { MPI_Finalize(); }
};

struct Tagged {
    virtual ~Tagged() = default;
    int tag = 0;
};

namespace mesh {
struct Inverted : Tagged, std::domain_error {
    using std::domain_error::domain_error;
};
}

static void crash()
{
    *(volatile int *)nullptr = 1; // CRASH
}

static void unwinds()
{
    try {
        Finalizer finalizer;
        if (me == 1)
            throw mesh::Inverted("cell 17"); // THROW
        MPI_Barrier(WORLD);
    } catch (const std::exception &) {
    }
}

static void aborts_in_catch()
{
    try {
        if (me == 1)
            value = std::vector<int>(2).at(5); // AT
    } catch (const std::exception &) {
        MPI_Abort(WORLD, 3);
    }
}

static void passes_over_error()
{
    MPI_File file;

    if (me == 1 && MPI_File_open(MPI_COMM_SELF, "no/such", MPI_MODE_RDONLY, MPI_INFO_NULL, &file)) // OPEN
        crash();
}

static void move_buffer(size_t count)
{
    std::vector<double> halo(count), after(count);
    MPI_Request request;

    if (me == 0)
        return;
    MPI_Irecv(halo.data(), (int)count, MPI_DOUBLE, 0, 0, WORLD, &request); // POST
    halo.resize(4 * count);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void receive_one()
{
    MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void polls_itself()
{
    MPI_Win window;
    int *flag;

    MPI_Win_allocate(sizeof *flag, 1, MPI_INFO_NULL, WORLD, &flag, &window);
    for (*flag = 0; me == 1 && !value; usleep(100)) {
        MPI_Win_lock(MPI_LOCK_SHARED, me, 0, window);
        MPI_Get(&value, 1, MPI_INT, me, 0, 1, MPI_INT, window);
        MPI_Win_unlock(me, window);
    }
}

static void innocent()
{
    std::vector<double> halo(1000);
    MPI_Request request;
    MPI_File file;

    try {
        try {
            throw std::runtime_error("handled");
        } catch (...) {
            throw;
        }
    } catch (const std::exception &) {
    }
    if (me == 0)
        return;
    MPI_File_delete("result", MPI_INFO_NULL);
    if (MPI_File_open(MPI_COMM_SELF, "result", MPI_MODE_RDONLY, MPI_INFO_NULL, &file))
        MPI_File_open(MPI_COMM_SELF, "result", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    std::thread([] { MPI_Barrier(MPI_COMM_SELF); }).join();
    MPI_Irecv(halo.data(), 1000, MPI_DOUBLE, 0, 0, WORLD, &request);
    crash();
}

int main(int argc, char **argv)
{
    std::string what = argv[1];
    int provided;

    MPI_Init_thread(&argc, &argv, what == "serialized" ? MPI_THREAD_SERIALIZED : MPI_THREAD_FUNNELED,
                    &provided);
    MPI_Comm_rank(WORLD, &me);
    if (what == "unwinds")
        unwinds();
    if (what == "aborts_in_catch")
        aborts_in_catch();
    if (what == "passes_over_error")
        passes_over_error();
    if (what == "large_buffer" || what == "small_buffer")
        move_buffer(what == "large_buffer" ? 1 << 20 : 6000);
    if (what == "polls_itself")
        polls_itself();
    if (what == "innocent")
        innocent();
    if (what == "serialized" && me == 1) {
        std::thread helper(receive_one);
        usleep(200 * 1000);
        receive_one();
    }
    MPI_Barrier(WORLD);
    MPI_Finalize();
}
