/* The ranks spawn two groups of two, which run at the same time and make different collectives.
   With "guilty", child 1 of the second group leaves out its barrier; otherwise it is only late. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void work(MPI_Comm parent, int is_second, int guilty)
{
    int me, value = 1;

    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    if (me == 1 && is_second && guilty)
        MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (me == 1)
        sleep(3);
    if (is_second)
        MPI_Barrier(MPI_COMM_WORLD); /* CHILD */
    else
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (me == 0)
        MPI_Send(&value, 1, MPI_INT, 0, 0, parent);
    MPI_Comm_disconnect(&parent);
}

static void lead(char *program, char *mode)
{
    MPI_Comm groups[2];
    int me, values[2];

    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    for (int i = 0; i < 2; i++)
        MPI_Comm_spawn(program, (char *[]){ mode, i ? "second" : "first", NULL }, 2, MPI_INFO_NULL,
                       0, MPI_COMM_WORLD, &groups[i], MPI_ERRCODES_IGNORE);
    for (int i = 0; i < 2 && me == 0; i++)
        MPI_Recv(&values[i], 1, MPI_INT, 0, 0, groups[i], MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == 0)
        printf("%d and %d\n", values[0], values[1]);
    for (int i = 0; i < 2; i++)
        MPI_Comm_disconnect(&groups[i]);
}

int main(int argc, char **argv)
{
    MPI_Comm parent;

    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    if (parent == MPI_COMM_NULL)
        lead(argv[0], argv[1]);
    else
        work(parent, !strcmp(argv[2], "second"), !strcmp(argv[1], "guilty"));
    return MPI_Finalize();
}
