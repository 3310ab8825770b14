// A library with faults that its users cannot fix.
#include <mpi.h>

namespace grid {
struct Halo {
    template <typename T> static T swap(T value, int peer)
    {
        T theirs;
        MPI_Send(&value, sizeof value, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
        MPI_Recv(&theirs, sizeof theirs, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return theirs;
    }
};
}

extern "C" void use_library(int me)
{
    MPI_Comm comm;
    int value = 0;

    grid::Halo::swap(me, 1 - me);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Bcast(&value, 1, me ? MPI_FLOAT : MPI_INT, 0, comm);
}
