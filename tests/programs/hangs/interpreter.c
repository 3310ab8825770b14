/* Runs the random programs of the property test as real MPI jobs.

       interpreter correct FIRST_SEED COUNT
       interpreter broken SEED                 leaves out a send, so that it must hang */
#include "../../unit/random_program.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGE_INTS = 64 * 1024, LONG_DELAY_US = 1400 * 1000, LONG_DELAY_ODDS = 24 };

static struct program program;
static MPI_Comm comms[PROGRAM_COMMS];
static MPI_Request requests[PROGRAM_STEPS];
static MPI_Status statuses[PROGRAM_STEPS];
static int pending, outgoing[LARGE_INTS], incoming[PROGRAM_STEPS][LARGE_INTS];

#define START(blocking, immediate, ...)                                                          \
    (step->nonblocking ? immediate(__VA_ARGS__, &requests[pending++]) : blocking(__VA_ARGS__))

static int receive(void *in, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm)
{
    return MPI_Recv(in, count, type, source, tag, comm, MPI_STATUS_IGNORE);
}

static void complete(enum action action)
{
    int done = 0, index;

    if (action == DO_WAITALL)
        MPI_Waitall(pending, requests, statuses);
    for (int i = 0; action == DO_WAITANY && i < pending; i++)
        MPI_Waitany(pending, requests, &index, MPI_STATUS_IGNORE);
    while (action == DO_TEST && !done)
        MPI_Testall(pending, requests, &done, statuses);
    pending = 0;
}

static void perform(const struct step *step, int *in, uint64_t *seed)
{
    int count = step->large ? LARGE_INTS : 1, peer = step->peer == ANY ? MPI_ANY_SOURCE : step->peer;
    int tag = step->tag == ANY ? MPI_ANY_TAG : step->tag;
    MPI_Comm comm = comms[step->comm];

    if (step->action == DO_SEND)
        START(MPI_Send, MPI_Isend, outgoing, count, MPI_INT, peer, tag, comm);
    else if (step->action == DO_SSEND)
        START(MPI_Ssend, MPI_Issend, outgoing, count, MPI_INT, peer, tag, comm);
    else if (step->action == DO_RECV)
        START(receive, MPI_Irecv, in, LARGE_INTS, MPI_INT, peer, tag, comm);
    else if (step->action == DO_PROBE)
        MPI_Probe(peer, tag, comm, MPI_STATUS_IGNORE);
    else if (step->action == DO_SENDRECV)
        MPI_Sendrecv(outgoing, count, MPI_INT, peer, tag, in, count, MPI_INT, step->source, tag,
                     comm, MPI_STATUS_IGNORE);
    else if (step->action == DO_BARRIER)
        START(MPI_Barrier, MPI_Ibarrier, comm);
    else if (step->action == DO_ALLREDUCE)
        START(MPI_Allreduce, MPI_Iallreduce, outgoing, in, 1, MPI_INT, MPI_SUM, comm);
    else if (step->action == DO_BCAST)
        START(MPI_Bcast, MPI_Ibcast, in, 1, MPI_INT, peer, comm);
    else if (step->action == DO_REDUCE)
        START(MPI_Reduce, MPI_Ireduce, outgoing, in, 1, MPI_INT, MPI_SUM, peer, comm);
    else if (step->action == DO_SCAN)
        START(MPI_Scan, MPI_Iscan, outgoing, in, 1, MPI_INT, MPI_SUM, comm);
    else if (step->action == DO_DELAY)
        usleep(random_below(seed, LONG_DELAY_ODDS) ? random_below(seed, 20000) : LONG_DELAY_US);
    else
        complete(step->action);
}

static void run(uint64_t seed, int me, int ranks, bool broken)
{
    program_generate(&program, &seed, ranks);
    while (broken && program_break(&program, &seed, FAULT_DROP_SEND) < 0)
        program_generate(&program, &seed, ranks);
    seed += (uint64_t)me;
    comms[0] = MPI_COMM_WORLD;
    for (int comm = 1; comm < program.comms; comm++) {
        int comm_rank = program_comm_rank(&program, comm, me);
        MPI_Comm_split(MPI_COMM_WORLD, comm_rank < 0 ? MPI_UNDEFINED : 0, comm_rank, &comms[comm]);
    }
    for (int i = 0; i < program.scripts[me].count; i++)
        perform(&program.scripts[me].steps[i], incoming[i], &seed);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int comm = 1; comm < program.comms; comm++)
        if (comms[comm] != MPI_COMM_NULL)
            MPI_Comm_free(&comms[comm]);
}

int main(int argc, char **argv)
{
    bool broken = strcmp(argv[1], "broken") == 0;
    int me, ranks, count = broken ? 1 : atoi(argv[3]);

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int i = 0; i < count; i++)
        run((uint64_t)(atoi(argv[2]) + i), me, ranks, broken);
    if (me == 0)
        printf("ran %d programs\n", count);
    MPI_Finalize();
    return 0;
}
