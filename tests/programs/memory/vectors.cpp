// Keeps one vector for each step, until new throws and nothing catches it.
#include "room.h"

#include <mpi.h>
#include <vector>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    leave_room(RLIMIT_AS, 200 * MIB);
    for (;;) {
        new std::vector<char>(4 * MIB);      // KEPT
        std::vector<char> scratch(16 * MIB); // REFUSED
    }
}
