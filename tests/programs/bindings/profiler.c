/* Another PMPI tool: it counts the allreduces that the program itself makes, and adds up the counts
   with a collective of its own. FORWARD is how it finds the library's function. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define LINKED PMPI_Allreduce
#define NEXT (__typeof__(PMPI_Allreduce) *)dlsym(RTLD_NEXT, "MPI_Allreduce")
#define HANDLE (__typeof__(PMPI_Allreduce) *)dlsym(dlopen(NULL, RTLD_LAZY), "PMPI_Allreduce")

static int calls;

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    Dl_info caller;

    calls += dladdr(__builtin_return_address(0), &caller) && !strstr(caller.dli_fname, ".so");
    return (FORWARD)(in, out, count, type, op, comm);
}

int MPI_Finalize(void)
{
    int rank, total = 0;

    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Reduce(&calls, &total, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("profiler saw %d\n", total);
    return PMPI_Finalize();
}
