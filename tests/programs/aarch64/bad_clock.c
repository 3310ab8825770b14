/* Faults in the vDSO, which has no unwind tables. */
#include <mpi.h>
#include <time.h>

static struct timespec *volatile nowhere = (struct timespec *)16;

static void read_clock(void)
{
    clock_gettime(CLOCK_MONOTONIC, nowhere); /* CLOCK */
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    read_clock(); /* MAIN */
    return MPI_Finalize();
}
