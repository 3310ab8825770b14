/* Correct: runs the Go library that its argument names. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    ((void (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "run_goroutines"))();
    puts("OK");
    return MPI_Finalize();
}
