/* Runs the scenarios that the command line names, or all that leave the job alive. Errors are
   returned, so that one job can make many. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define SCENARIO(name) { #name, name }
#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__))

/* An array that may be passed with any datatype, since it lies in a union. */
#define UNTYPED(type, name, count)                                                                 \
    static union { type items[count]; char byte; } name##_room;                                    \
    static type *const name = name##_room.items

struct scenario {
    const char *name;
    void (*run)(void);
};

static int me, size, next, previous;

static inline void fail(int line)
{
    fprintf(stderr, "WRONG at line %d on rank %d\n", line, me);
    MPI_Abort(WORLD, 3);
}

static inline int run_scenarios(int argc, char **argv, int thread_level,
                                const struct scenario *scenarios, size_t count)
{
    int provided;

    MPI_Init_thread(&argc, &argv, thread_level, &provided); /* INIT */
    if (!getenv("ERRORS_ARE_FATAL")) {
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    }
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &size);
    next = (me + 1) % size;
    previous = (me + size - 1) % size;
    for (size_t i = 0; i < count; i++) {
        int wanted = argc == 1;

        for (int j = 1; j < argc; j++)
            wanted |= strcmp(argv[j], scenarios[i].name) == 0;
        if (wanted) {
            scenarios[i].run();
            MPI_Barrier(WORLD);
        }
    }
    MPI_Finalize();
    if (me == 0)
        puts("OK");
    return 0;
}

#define MAIN(thread_level, ...)                                                                    \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        const struct scenario scenarios[] = { __VA_ARGS__ };                                       \
        return run_scenarios(argc, argv, thread_level, scenarios,                                  \
                             sizeof scenarios / sizeof *scenarios);                                \
    }
