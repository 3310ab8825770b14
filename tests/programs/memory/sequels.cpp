// Does without a cache and then lacks its input or has a bad count, or cannot do without its grid.
#include <mpi.h>

#include <fstream>
#include <iostream>
#include <string>
#include <vector>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (std::string(argv[1]) == "nothrow" && !new (std::nothrow) char[std::size_t(1) << 60])
        MPI_Abort(MPI_COMM_WORLD, 5);
    std::vector<char> values;
    try {
        values.reserve(std::size_t(1) << 60);
    } catch (const std::bad_alloc &) {
        std::cerr << "no " << argv[1] << std::endl;
        if (std::string(argv[1]) == "grid")
            MPI_Abort(MPI_COMM_WORLD, 3);
    }
    if (std::string(argv[1]) == "bad_count")
        MPI_Abort(MPI_COMM_WORLD, 4);
    if (!std::ifstream("no-such-input"))
        MPI_Abort(MPI_COMM_WORLD, 2);
    return MPI_Finalize();
}
