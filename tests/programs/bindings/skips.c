/* The last rank skips an allreduce and enters a barrier. "sessions" uses no MPI_COMM_WORLD, and
   "large" mixes large-count calls with ordinary ones. With "correct" as well, no rank skips. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static int asked(int argc, char **argv, const char *word)
{
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], word) == 0)
            return 1;
    return 0;
}

static void work(MPI_Comm comm, int large, int correct)
{
    int rank, size, total = 1;

    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
#ifdef MPICH
    if (large && rank == 0)
        MPI_Bcast_c(&total, 1, MPI_INT, 0, comm);
    else
#endif
        MPI_Bcast(&total, 1, MPI_INT, 0, comm);
    if (correct || rank < size - 1)
        MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, comm); /* WAITS */
    MPI_Barrier(comm);                                                  /* SKIPPED */
    if (rank == 0)
        printf("total %d\n", total);
}

int main(int argc, char **argv)
{
#ifdef MPI_SESSION_NULL
    if (asked(argc, argv, "sessions")) {
        MPI_Session session;
        MPI_Group group;
        MPI_Comm all, copy;

        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &all);
        MPI_Comm_split(all, 0, 0, &copy);
        work(copy, 0, asked(argc, argv, "correct"));
        MPI_Comm_free(&copy);
        MPI_Comm_free(&all);
        MPI_Group_free(&group);
        return MPI_Session_finalize(&session);
    }
#endif
    int provided;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    work(MPI_COMM_WORLD, asked(argc, argv, "large"), asked(argc, argv, "correct"));
    return MPI_Finalize();
}
