/* For receives from MPI_ANY_SOURCE on 3 ranks. Each scenario has its own communicator. Rank 2 waits
   for a file, which MPI knows nothing of, so that rank 1's message always comes first. */
#include "scenarios.h"

#include <sys/stat.h>

static MPI_Comm comm;

static inline void end(void)
{
    if (comm)
        MPI_Comm_free(&comm);
    comm = 0;
}

/* Returns whether this is the rank that receives. */
static inline int begin(void)
{
    end();
    MPI_Comm_dup(WORLD, &comm);
    MPI_Barrier(WORLD);
    return me == 0;
}

/* Rank 1's send has an added wait, so its message has been taken when it returns. */
static inline void send_in_turn(int value, int count, int tag)
{
    int values[2] = { value, value };

    while (me == 2 && rmdir("go") != 0)
        usleep(1000);
    MPI_Send(values, count, MPI_INT, 0, tag, comm);
    if (me == 1)
        mkdir("go", 0700);
}

/* Ranks 1 and 2 each send their number. */
static inline int begin_with_numbers(void)
{
    if (!begin())
        send_in_turn(me, 1, 0);
    return me == 0;
}
