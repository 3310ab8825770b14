/* A PMPI layer that times the calls in which LAMMPS waits. Preload it ahead of libmpiguard.so.

   At MPI_Finalize each rank appends its share of time in MPI to the file `shares`. */
#include <mpi.h>
#include <stdio.h>
#include <time.h>

static double started_s, in_mpi_s;

static double now_s(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int MPI_Init(int *argc, char ***argv)
{
    int result = PMPI_Init(argc, argv);

    started_s = now_s();
    return result;
}

int MPI_Finalize(void)
{
    double entered_s = now_s();
    int result = PMPI_Finalize();
    double ended_s = now_s();
    FILE *shares = fopen("shares", "a");

    if (shares) {
        fprintf(shares, "%f\n", (in_mpi_s + ended_s - entered_s) / (ended_s - started_s));
        fclose(shares);
    }
    return result;
}

#define TIME(name, parameters, arguments)                                                          \
    int name parameters                                                                            \
    {                                                                                              \
        double entered_s = now_s();                                                                \
        int result = P##name arguments;                                                            \
        in_mpi_s += now_s() - entered_s;                                                           \
        return result;                                                                             \
    }

/* clang-format off */
TIME(MPI_Barrier, (MPI_Comm c), (c))
TIME(MPI_Bcast, (void *b, int n, MPI_Datatype t, int root, MPI_Comm c), (b, n, t, root, c))
TIME(MPI_Allreduce, (const void *s, void *r, int n, MPI_Datatype t, MPI_Op o, MPI_Comm c),
     (s, r, n, t, o, c))
TIME(MPI_Scan, (const void *s, void *r, int n, MPI_Datatype t, MPI_Op o, MPI_Comm c),
     (s, r, n, t, o, c))
TIME(MPI_Send, (const void *b, int n, MPI_Datatype t, int to, int tag, MPI_Comm c),
     (b, n, t, to, tag, c))
TIME(MPI_Irecv, (void *b, int n, MPI_Datatype t, int from, int tag, MPI_Comm c, MPI_Request *r),
     (b, n, t, from, tag, c, r))
TIME(MPI_Sendrecv, (const void *s, int sn, MPI_Datatype st, int to, int stag, void *r, int rn,
                    MPI_Datatype rt, int from, int rtag, MPI_Comm c, MPI_Status *status),
     (s, sn, st, to, stag, r, rn, rt, from, rtag, c, status))
TIME(MPI_Wait, (MPI_Request *r, MPI_Status *status), (r, status))
/* clang-format on */
