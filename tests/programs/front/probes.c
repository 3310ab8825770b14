/* A serial program that looks for MPI, and for an error of the loader's. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int MPI_Initialized(int *flag) __attribute__((weak));
void mpi_barrier_(int *comm, int *ierror) __attribute__((weak));

int main(void)
{
    printf("error %d, ", dlerror() != NULL);
    printf("found %d\n", !!MPI_Initialized + !!mpi_barrier_ + !!dlsym(RTLD_DEFAULT, "MPI_Send") +
                             !!dlsym(RTLD_NEXT, "PMPI_Init"));
    return 0;
}
