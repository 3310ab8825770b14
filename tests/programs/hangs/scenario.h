/* The frame of a program of scenarios for three ranks. Each scenario is one function that hangs or
   disagrees when `guilty` is set, and is otherwise a correct look-alike in which a rank is late.

       program guilty NAME      program correct [NAME...] */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define SCENARIO(name) { #name, name }

enum { LARGE = 1 << 20, LATE_US = 1500 * 1000 };

struct scenario {
    const char *name;
    void (*run)(void);
};

static bool guilty;
static int me, left, right;
static int value, values[3];
static char outgoing[LARGE], incoming[LARGE];

/* Long enough for the monitor to try for a proof while the others wait. */
static void late(int world_rank)
{
    if (!guilty && me == world_rank)
        usleep(LATE_US);
}

static bool is_chosen(const char *name, int argc, char **argv)
{
    for (int i = 2; i < argc; i++)
        if (strcmp(argv[i], name) == 0)
            return true;
    return argc == 2;
}

static int run_scenarios(int argc, char **argv, int thread_level, const struct scenario *scenario)
{
    int provided;

    MPI_Init_thread(&argc, &argv, thread_level, &provided);
    MPI_Comm_rank(WORLD, &me);
    left = (me + 2) % 3;
    right = (me + 1) % 3;
    guilty = strcmp(argv[1], "guilty") == 0;
    for (; scenario->name; scenario++) {
        if (!is_chosen(scenario->name, argc, argv))
            continue;
        scenario->run();
        if (!guilty)
            MPI_Barrier(WORLD);
        if (me == 0)
            printf("done %s\n", scenario->name);
        fflush(stdout);
    }
    MPI_Finalize(); /* FINALIZE */
    return 0;
}
