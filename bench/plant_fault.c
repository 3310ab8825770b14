/* Plants one fault in a program that is not rebuilt. bench/campaign.py preloads it ahead of
   libmpiguard.so.

   FAULT="KIND RANK N" strikes that rank in the Nth call that the kind applies to, and leaves a file
   `struck`. With the kind "count", each rank appends to `counts` how many calls, collectives and
   sends it has made. Compile with -O2: a wrapper must end in a jump, so that the call's site stays
   in the program. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum sort { ANY_CALL, COLLECTIVE, SEND, SORTS };

static char kind[16];
static int own_rank = -1, struck_rank = -2;
static long struck_call, made[SORTS];

__attribute__((constructor)) static void read_plan(void)
{
    const char *plan = getenv("FAULT"), *rank = getenv("OMPI_COMM_WORLD_RANK");

    if (plan && rank && sscanf(plan, "%15s %d %ld", kind, &struck_rank, &struck_call) == 3)
        own_rank = atoi(rank);
}

__attribute__((destructor)) static void write_counts(void)
{
    FILE *file = made[ANY_CALL] && strcmp(kind, "count") == 0 ? fopen("counts", "a") : NULL;

    if (!file)
        return;
    fprintf(file, "%d %ld %ld %ld\n", own_rank, made[ANY_CALL], made[COLLECTIVE], made[SEND]);
    fclose(file);
}

static bool is_due(const char *fault, enum sort sort)
{
    if (own_rank != struck_rank || made[sort] != struck_call || strcmp(kind, fault) != 0)
        return false;
    FILE *mark = fopen("struck", "w");
    if (mark)
        fclose(mark);
    return true;
}

/* Returns whether to leave the call out. */
__attribute__((noinline)) static bool strike(enum sort sort)
{
    made[ANY_CALL]++;
    made[sort] += sort != ANY_CALL;
    if (is_due("spin", ANY_CALL))
        for (volatile unsigned turns = 0;; turns++)
            continue;
    if (is_due("crash", ANY_CALL))
        *(volatile int *)8 = 1;
    if (is_due("exit", ANY_CALL))
        exit(0);
    return sort != ANY_CALL && is_due(sort == SEND ? "drop" : "skip", sort);
}

#define WRAP(name, sort, parameters, arguments)                                                    \
    int name parameters                                                                            \
    {                                                                                              \
        static __typeof__(name) *next;                                                             \
        if (!next)                                                                                 \
            next = dlsym(RTLD_NEXT, #name);                                                        \
        return strike(sort) ? MPI_SUCCESS : next arguments;                                        \
    }

WRAP(MPI_Barrier, COLLECTIVE, (MPI_Comm comm), (comm))
WRAP(MPI_Bcast, COLLECTIVE, (void *data, int count, MPI_Datatype type, int root, MPI_Comm comm),
     (data, count, type, root, comm))
WRAP(MPI_Allreduce, COLLECTIVE,
     (const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm),
     (in, out, count, type, op, comm))
WRAP(MPI_Send, SEND,
     (const void *data, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm),
     (data, count, type, dest, tag, comm))
WRAP(MPI_Wait, ANY_CALL, (MPI_Request * request, MPI_Status *status), (request, status))
WRAP(MPI_Waitall, ANY_CALL, (int count, MPI_Request *requests, MPI_Status *statuses),
     (count, requests, statuses))
