/* Makes every MPI call through a helper, as real programs do. The arguments are the scenario, the
   rank that is at fault or -1, and the number of steps. Run on 3 ranks. */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

enum { FAULTY_STEP = 5 };

static int me, faulty;
static long steps;
static volatile double total;
static MPI_Comm comm;

APART static double reduce(double mine, MPI_Op op)
{
    MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_DOUBLE, op, comm); /* HELPER */
    return mine;
}

APART static void total_mass(void)
{
    total += reduce(1, MPI_SUM); /* MASS */
}

APART static void total_energy(void)
{
    total += reduce(2, MPI_SUM);
}

APART static void debug_norm(void)
{
    total += reduce(3, MPI_SUM);
}

APART static void extra(void)
{
    for (int step = 0; step < steps; step++) {
        if (step == FAULTY_STEP && faulty)
            debug_norm(); /* EXTRA */
        total_mass();
        total_energy();
    }
}

APART static void skipped(void)
{
    for (int step = 0; step < steps; step++) {
        if (step != FAULTY_STEP || !faulty)
            total_mass(); /* SKIPPED */
        total_energy();
    }
}

APART static void master(void)
{
    for (int step = 0; step < steps; step++) {
        if (step == FAULTY_STEP && faulty)
            debug_norm(); /* WORKERS_EXTRA */
        if (me == 0)
            total_mass();
        else
            total_energy();
    }
}

APART static void command(void)
{
    for (int step = 0; step < steps; step++) {
        if (step == FAULTY_STEP && faulty)
            debug_norm(); /* COMMANDS_EXTRA */
        total_mass();
    }
}

APART static void serve(void)
{
    for (int step = 0; step < steps; step++)
        total_energy();
}

APART static void roles(void)
{
    if (me == 0)
        command();
    else
        serve();
    total++;
}

APART static void choose(void)
{
    if (faulty)
        total += reduce(1, MPI_MAX); /* MAXIMUM */
    else
        total_mass(); /* TAIL_CALL */
}

APART static void mismatch(void)
{
    choose();
    total++;
}

APART static void expect(int *value, int tag, MPI_Request *request)
{
    total += MPI_Irecv(value, 1, MPI_INT, 0, tag, comm, request); /* POST */
}

APART static void split(void)
{
    total += MPI_Comm_split(MPI_COMM_WORLD, me == 1, me, &comm); /* SPLIT */
}

APART static void pending(void)
{
    MPI_Request requests[2];
    int values[2];

    split(); /* MAKE_GRID */
    if (me == 0) {
        MPI_Send(&me, 1, MPI_INT, 1, 1, comm);
    } else if (me == 2) {
        expect(&values[0], 1, &requests[0]);
        expect(&values[1], 2, &requests[1]); /* NEVER_SENT */
        total += MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
}

APART static void killed(void)
{
    total_mass(); /* BEFORE_KILL */
    if (faulty)
        raise(SIGKILL);
    total_energy();
}

APART static void send_with(int tag)
{
    total += MPI_Send(&me, 1, MPI_INT, me, tag, comm); /* BAD_TAG */
}

APART static void vendor_code(void)
{
    send_with(-5);
    total++;
}

APART static void strict(void)
{
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    vendor_code();
    if (faulty)
        send_with(-6); /* OWN_MISUSE */
    total++;
}

APART static void put(int tag)
{
    float value = 1;

    total += MPI_Send(&value, 1, MPI_FLOAT, 0, tag, comm); /* PUT */
}

APART static void vendor_put(int tag)
{
    put(tag);
    total++;
}

APART static void vendor_maximum(void)
{
    total += reduce(1, MPI_MAX);
}

/* Other ranks see these faults: two floats that are taken for an int, one that is never received,
   and a reduction that differs. */
APART static void peers(void)
{
    int value;

    if (faulty) {
        vendor_put(1);
        put(2);
        vendor_put(3);
        vendor_maximum();
        return;
    }
    for (int tag = 1; tag <= 2 && me == 0; tag++)
        MPI_Recv(&value, 1, MPI_INT, 1, tag, comm, MPI_STATUS_IGNORE);
    total_mass();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = { { "extra", extra },       { "skipped", skipped }, { "master", master },
                      { "mismatch", mismatch }, { "pending", pending }, { "killed", killed },
                      { "strict", strict },     { "peers", peers },     { "roles", roles } };

    MPI_Init(&argc, &argv);
    comm = MPI_COMM_WORLD;
    MPI_Comm_rank(comm, &me);
    faulty = me == strtol(argv[2], NULL, 10);
    steps = strtol(argv[3], NULL, 10);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0)
            scenarios[i].run();
    MPI_Finalize();
    return 0;
}
