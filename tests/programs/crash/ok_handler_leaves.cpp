// MPI refuses a call on one rank, and the error handler leaves by an exception or by longjmp.
// The ranks then go on in step. Run on 3 ranks.
#define OMPI_SKIP_MPICXX
#include <mpi.h>
#include <csetjmp>
#include <cstdio>

static std::jmp_buf recovery;

static void throws(MPI_Comm *, int *code, ...)
{
    throw *code;
}

static void jumps(MPI_Comm *, int *, ...)
{
    std::longjmp(recovery, 1);
}

static void survive(MPI_Comm_errhandler_function *function, int rank)
{
    MPI_Errhandler handler;
    MPI_Comm comm;
    int sum = 0;

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(function, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    try {
        if (rank == 1 && !setjmp(recovery))
            MPI_Bcast(&sum, 1, MPI_INT, 7, comm);
    } catch (int) {
    }
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    std::printf("sum %d\n", sum);
}

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    survive(throws, rank);
    survive(jumps, rank);
    MPI_Finalize();
}
