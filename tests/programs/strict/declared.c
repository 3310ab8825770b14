/* Buffers against what the program declared, on 2 ranks. See guilty.c for the marks. A mark that
   follows UNOPTIMISED need not be found in optimised code. Every other call is correct. Most only
   read their buffer, so that the job survives its faults. */
#include "scenarios.h"

#include <complex.h>
#include <stddef.h>
#include <stdint.h>

#define SELF MPI_COMM_SELF

struct particle {
    double x, y, z;
    int kind;
    float mass;
};

static char packed[4096];
static int position;
double table[4];
static float weights[8];

#define PACK(buffer, count, type)                                                                  \
    (position = 0, MPI_Pack(buffer, count, type, packed, sizeof packed, &position, SELF))

__attribute__((noinline)) static void pack_any(const void *data, int count, MPI_Datatype type)
{
    PACK(data, count, type); /* EXPECT buffer-overrun 0-1: 8 bytes past the variable 'passed' of 16 bytes */
    __asm__ volatile("");
}

__attribute__((noinline)) static void overruns(void)
{
    double edge[4] = { 0 };
    int passed[4] = { 0 }, large[8] = { 0 }, length = size + 1, varying[length];
    static long history[2];

    memset(varying, 0, sizeof varying);
    PACK(edge, 4, MPI_DOUBLE);
    PACK(edge, 6, MPI_DOUBLE); /* EXPECT buffer-overrun 0-1: 16 bytes past the variable 'edge' of 32 bytes */
    PACK(&edge[3], 2, MPI_DOUBLE); /* EXPECT buffer-overrun 0-1: 8 bytes past the variable 'edge' */
    PACK(table, 5, MPI_DOUBLE); /* EXPECT buffer-overrun 0-1: the variable 'table' of 32 bytes */
    PACK(history, 3, MPI_LONG); /* EXPECT buffer-overrun 0-1: the variable 'history' of 16 bytes */
    PACK(varying, 3, MPI_INT);
    PACK(varying, 4, MPI_INT); /* UNOPTIMISED EXPECT buffer-overrun 0-1: the variable 'varying' of 12 bytes */
    pack_any(large, 6, MPI_INT);
    pack_any(passed, 6, MPI_INT);
    __asm__ volatile("");
}

/* The overrun reaches the other buffer, which is no reason to advise MPI_IN_PLACE. */
static void into_the_other_buffer(void)
{
    static struct { int first[2]; } near[2];
    int one[2] = { 0 }, other[2] = { 0 };

    MPI_Sendrecv(near[0].first, 2, MPI_INT, 0, 0, near[1].first, 2, MPI_INT, 0, 0, SELF, IGNORE);
    MPI_Sendrecv(one, 2, MPI_INT, 0, 0, other, 8, MPI_INT, 0, 0, SELF, IGNORE); /* EXPECT buffer-overrun 0-1: the variable 'other' of 8 bytes */
}

static void blocks(void)
{
    int parts[4] = { 0 }, counts[2] = { 2, 2 }, fitting[2] = { 0, 2 }, beyond[2] = { 0, 4 }, got[2];

    MPI_Scatterv(parts, counts, fitting, MPI_INT, got, 2, MPI_INT, 0, WORLD);
    MPI_Scatterv(parts, counts, beyond, MPI_INT, got, 2, MPI_INT, 0, WORLD); /* EXPECT buffer-overrun 0: 8 bytes past the variable 'parts' */
}

static void heap(void)
{
    double *block;

    /* What starts on a page boundary may be another mapping, and is not reported. */
    while ((size_t)((block = calloc(4, sizeof *block)) + 4) % 4096 == 0)
        continue;
    float *values = calloc(8, sizeof *values);
    void *untyped = values;

    PACK(block, 4, MPI_DOUBLE);
    PACK(block - 1, 4, MPI_DOUBLE); /* EXPECT buffer-overrun 0-1: starts 8 bytes before a heap block of 32 bytes */
    PACK(block + 4, 1, MPI_DOUBLE); /* EXPECT buffer-overrun 0-1: 8 bytes past a heap block of 32 bytes */
    PACK(block + 4, 0, MPI_DOUBLE);
    PACK(values, 8, MPI_FLOAT);
    PACK((int *)values, 8, MPI_INT);
    PACK(untyped, 8, MPI_INT);
    PACK(values, 8, MPI_INT); /* UNOPTIMISED EXPECT variable-type 0-1: 'values' as 'inbuf', which holds float */
    free(values);
    free(block);
}

static MPI_Datatype particle_type(MPI_Datatype of_mass)
{
    MPI_Aint offsets[] = { 0, offsetof(struct particle, kind), offsetof(struct particle, mass) };
    MPI_Datatype type;

    MPI_Type_create_struct(3, (int[]){ 3, 1, 1 }, offsets, (MPI_Datatype[]){ MPI_DOUBLE, MPI_INT, of_mass }, &type);
    MPI_Type_commit(&type);
    return type;
}

static void types(void)
{
    float part = 1, total;
    unsigned count = 1;
    long wide = 1;
    int numbers[8] = { 0 };
    double *pointer = table;
    struct particle particles[2] = { 0 };
    MPI_Datatype right = particle_type(MPI_FLOAT), wrong = particle_type(MPI_INT);

    MPI_Allreduce(&part, &total, 1, MPI_INT, MPI_MAX, WORLD); /* EXPECT variable-type 0-1: 'part' as 'sendbuf', which holds float where the datatype has MPI_INT */
    PACK(weights, 8, MPI_DOUBLE); /* EXPECT variable-type 0-1: 'weights' */
    PACK(&count, 1, MPI_INT); /* WARNING EXPECT variable-type 0-1: holds unsigned int */
    PACK(&wide, 1, MPI_INT); /* EXPECT variable-type 0-1: holds long */
    PACK(&pointer, 1, MPI_DOUBLE); /* EXPECT variable-type 0-1: holds a pointer */
    PACK(numbers, 8, MPI_CHAR); /* EXPECT variable-type 0-1: MPI_CHAR */
    PACK(&particles[1].mass, 1, MPI_INT); /* EXPECT variable-type 0-1: 'particles' */
    PACK(particles, 2, right);
    PACK(particles, 2, wrong); /* EXPECT variable-type 0-1: holds float */
    MPI_Type_free(&right);
    MPI_Type_free(&wrong);
}

static void legal(void)
{
    union { int whole; float real; } either = { 0 };
    struct { double value; int rank; } pair = { 0 };
    enum { RED, GREEN } colour = GREEN;
    struct particle particle = { 0 };
    double complex wave[2] = { 0 };
    _Alignas(8) char raw[16] = "";
    int grid[2][3] = { 0 }, first = 1, second = 2;
    int64_t exact = 0;
    MPI_Aint addresses[2];
    MPI_Datatype both;

    PACK(&either, 1, MPI_FLOAT);
    PACK(&pair, 1, MPI_DOUBLE_INT);
    PACK(&colour, 1, MPI_INT);
    PACK(&particle.x, 3, MPI_DOUBLE);
    PACK(&particle.x, sizeof particle, MPI_BYTE);
    PACK(&particle, sizeof particle, MPI_CHAR);
    PACK(wave, 4, MPI_DOUBLE);
    PACK(table, 2, MPI_C_DOUBLE_COMPLEX);
    PACK(raw, 2, MPI_DOUBLE);
    PACK(grid[0], 6, MPI_INT);
    PACK(grid, 3, MPI_2INT);
    PACK(&exact, 1, MPI_LONG_LONG);
    MPI_Get_address(&first, &addresses[0]);
    MPI_Get_address(&second, &addresses[1]);
    PACK(addresses, 2, MPI_AINT);
    MPI_Type_create_hindexed(2, (int[]){ 1, 1 }, (MPI_Aint[]){ 0, addresses[1] - addresses[0] }, MPI_INT, &both);
    MPI_Type_commit(&both);
    PACK(&first, 1, both);
    MPI_Type_free(&both);
}

/* An optimiser gives all these one place on the stack, and may merge the calls in the branches. */
__attribute__((noinline)) static void shared_places(void)
{
    float later[8];

    {
        PACK(((double[]){ size, 2, 3, 4, 5, 6, 7, 8 }), 8, MPI_DOUBLE);
    }
    for (volatile int turn = 0; turn < 2; turn++) {
        if (turn) {
            float few[16] = { 0 };
            PACK(few, 16, MPI_FLOAT);
        } else {
            long many[32] = { 0 };
            PACK(many, 32, MPI_LONG);
        }
    }
    memset(later, 0, sizeof later);
    PACK(later, 8, MPI_FLOAT);
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(overruns), SCENARIO(into_the_other_buffer), SCENARIO(blocks),
     SCENARIO(heap), SCENARIO(types), SCENARIO(legal), SCENARIO(shared_places))
