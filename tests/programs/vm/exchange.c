/* A correct job that prints a checksum of all that it receives. Its messages range from a few bytes
   to some that a network reads straight from the sender's memory. Each buffer is freed after one
   use, so MPI must notice when memory that it has registered is given back. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 3, MOST_WORDS = 1 << 18 };

static unsigned pass_around(int rank, int size, int count, unsigned sum)
{
    unsigned *out = malloc(count * sizeof *out), *in = calloc(count, sizeof *in);
    MPI_Request request;
    for (int i = 0; i < count; i++)
        out[i] = sum + i;
    MPI_Irecv(in, count, MPI_UNSIGNED, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &request);
    MPI_Send(out, count, MPI_UNSIGNED, (rank + 1) % size, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        sum = 31 * sum + in[i];
    free(out);
    free(in);
    return sum;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    unsigned sum = rank + 1, total;
    for (int round = 0; round < ROUNDS; round++)
        for (int count = 1; count <= MOST_WORDS; count *= 8)
            sum = pass_around(rank, size, count, sum);
    MPI_Allreduce(&sum, &total, 1, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("checksum %u\n", total);
    MPI_Finalize();
    return 0;
}
