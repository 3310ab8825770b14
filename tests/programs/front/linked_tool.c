/* A program that has a PMPI tool linked into it, and compares the addresses of its function. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

extern int (*library_table[2])(MPI_Comm);

int MPI_Barrier(MPI_Comm comm)
{
    puts("the tool was called");
    return PMPI_Barrier(comm);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    if (library_table[1] != MPI_Barrier || dlsym(RTLD_DEFAULT, "MPI_Barrier") != MPI_Barrier)
        puts("one function has two addresses");
    library_table[1](MPI_COMM_WORLD);
    return MPI_Finalize();
}
