/* Has faults of its own beside those of library.cc, on 2 ranks. */
#include "scenarios.h"

void use_library(int me);

static void excused(void)
{
    MPI_Info info;

    MPI_Info_create(&info);
    use_library(me);
}

static void accused(void)
{
    MPI_Info info;

    MPI_Info_create(&info); /* WARNING EXPECT handle-leak 0-1: info object */
    MPI_Send(&me, 1, MPI_INT, next, -5, WORLD);
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(excused), SCENARIO(accused))
