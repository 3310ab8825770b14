// Throws an exception that nothing catches.
#include <mpi.h>

#include <stdexcept>

static void refine(int level)
{
    if (level > 0)
        throw std::runtime_error("the mesh is too fine"); // THROW
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    refine(argc);
    MPI_Finalize();
}
