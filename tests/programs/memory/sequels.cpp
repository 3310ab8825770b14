// Does without a cache and then lacks its input, or cannot do without its grid.
#include <mpi.h>

#include <fstream>
#include <iostream>
#include <string>
#include <vector>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    std::vector<char> values;
    try {
        values.reserve(std::size_t(1) << 60);
    } catch (const std::bad_alloc &) {
        std::cerr << "no " << argv[1] << std::endl;
        if (std::string(argv[1]) == "grid")
            MPI_Abort(MPI_COMM_WORLD, 3);
    }
    if (!std::ifstream("no-such-input"))
        MPI_Abort(MPI_COMM_WORLD, 2);
    return MPI_Finalize();
}
