/* usage: commits_fault BACK-END FUNCTION
   The last rank calls a function of the loaded back end. It does so from a reduction, so that the
   MPI library's frames are on the stack: a suppression that is too wide would then hide the fault. */
#include <dlfcn.h>
#include <mpi.h>
#include <stddef.h>

static void (*fault)(void);

static void reduce(void *in, void *out, int *count, MPI_Datatype *type)
{
    fault();
}

int main(int argc, char **argv)
{
    int rank, size, provided;
    MPI_Op op;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    fault = dlsym(dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD), argv[2]);
    MPI_Op_create(reduce, 1, &op);
    if (rank == size - 1)
        MPI_Reduce_local(&rank, &size, 1, MPI_INT, op);
    MPI_Op_free(&op);
    MPI_Finalize();
    return 0;
}
