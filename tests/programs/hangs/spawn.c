/* One parent spawns two children and waits for their sum. With "guilty", child 1 leaves out the
   children's reduction; otherwise it is only late. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void work(MPI_Comm parent, int guilty)
{
    int me, sum = 0;

    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    if (me == 1)
        usleep(guilty ? 0 : 1500 * 1000);
    if (me == 0 || !guilty)
        MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* CHILD */
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == 0)
        MPI_Send(&sum, 1, MPI_INT, 0, 0, parent);
}

int main(int argc, char **argv)
{
    MPI_Comm other;
    int sum;

    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        work(other, strcmp(argv[1], "guilty") == 0);
    } else {
        MPI_Comm_spawn(argv[0], argv + 1, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
        MPI_Recv(&sum, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE); /* PARENT */
        printf("sum %d\n", sum);
    }
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    return 0;
}
