// MPI calls made from callbacks count, and so do those after a callback has left by longjmp or by
// an exception. Build it optimised, so that the callbacks end in tail calls. Run on 1 rank.
#include <csetjmp>
#include <cstdio>
#include <mpi.h>

extern "C" void expect_collectives(const int *count);

static std::jmp_buf escape;

static int synchronise(MPI_Comm, int, void *, void *)
{
    return MPI_Barrier(MPI_COMM_WORLD);
}

static void jump(MPI_Comm *, int *, ...)
{
    std::longjmp(escape, 1);
}

static void raise_error(MPI_Comm *, int *code, ...)
{
    throw *code;
}

// Deeper in the stack than the call that was abandoned.
static __attribute__((noinline)) void barrier_from_below(int expected)
{
    volatile char room[65536];

    room[0] = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    expected += room[0];
    expect_collectives(&expected);
}

static void fail_under(MPI_Comm_errhandler_function *function)
{
    MPI_Errhandler handler;

    MPI_Comm_create_errhandler(function, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
    std::puts("the handler returned");
}

int main(int argc, char **argv)
{
    int key, expected = 5;

    MPI_Init(&argc, &argv);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, synchronise, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &key);
    barrier_from_below(2);
    if (setjmp(escape) == 0)
        fail_under(jump);
    barrier_from_below(3);
    try {
        fail_under(raise_error);
    } catch (int) {
        barrier_from_below(4);
    }
    MPI_Finalize();
    expect_collectives(&expected);
    std::puts("OK");
    return 0;
}
