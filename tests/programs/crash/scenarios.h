/* A main program that has the last rank run the scenario named by its first argument, while the
   others wait for it. With a second argument "all", every rank runs it. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum moment { RUNNING, BEFORE_INIT, AFTER_FINALIZE };

struct scenario {
    const char *name;
    void (*run)(void);
    enum moment moment;
};

#define SCENARIO(function) { #function, function, RUNNING }

enum { GATE = 999 };

static int world_rank, world_size;

static inline int play(const struct scenario *scenario, int argc, char **argv)
{
    while (scenario->name && strcmp(scenario->name, argv[1]) != 0)
        scenario++;
    if (!scenario->name) {
        fprintf(stderr, "no scenario is called %s\n", argv[1]);
        return 99;
    }

    int provided;
    if (scenario->moment == BEFORE_INIT)
        scenario->run();
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    int last = world_size - 1, chosen = world_rank == last || argc > 2;
    int others = chosen && argc <= 2 ? last : 0;
    MPI_Barrier(MPI_COMM_WORLD);

    /* The message shows that its sender is inside the call in which it waits. */
    for (int peer = 0; peer < others; peer++)
        MPI_Recv(NULL, 0, MPI_INT, peer, GATE, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!chosen)
        MPI_Sendrecv(NULL, 0, MPI_INT, last, GATE, NULL, 0, MPI_INT, last, GATE, /* OTHERS */
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else if (scenario->moment == RUNNING)
        scenario->run();
    for (int peer = 0; peer < others; peer++)
        MPI_Send(NULL, 0, MPI_INT, peer, GATE, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    if (scenario->moment == AFTER_FINALIZE && chosen)
        scenario->run();
    puts("OK");
    return 0;
}
