/* A plug-in that uses MPI. */
#include <mpi.h>
#include <stdio.h>

static int world_rank(void)
{
    int rank;

    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

#ifdef STARTS_WHEN_LOADED
__attribute__((constructor))
#endif
void start(void)
{
    int started;

    MPI_Initialized(&started);
    if (!started)
        MPI_Init(NULL, NULL);
}

#ifdef SUMS_WHEN_LOADED
__attribute__((constructor))
#endif
void sum(void)
{
    int one = 1, total;

    MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (world_rank() == 0)
        printf("total %d\n", total);
}

#ifdef HANGS_WHEN_LOADED
__attribute__((constructor))
#endif
void hang(void)
{
    int nothing;

    MPI_Recv(&nothing, 1, MPI_INT, 1 - world_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* WAITS */
}

void finish(void)
{
    MPI_Finalize();
}

void probe(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;

    MPI_Get_library_version(version, &length);
}
