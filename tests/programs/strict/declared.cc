/* Buffers in C++ objects, on 2 ranks. See declared.c for the marks. */
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <array>
#include <complex>
#include <cstdio>
#include <string>
#include <vector>

namespace grid {
std::array<int, 3> shape;

struct Base {
    virtual ~Base() = default;
    double step = 0;
};

struct Cell : Base {
    float heat[2] = {};
};
}

static char packed[4096];
static int position;

#define PACK(buffer, count, type)                                                                  \
    (position = 0, MPI_Pack(buffer, count, type, packed, sizeof packed, &position, MPI_COMM_SELF))

static void by_reference(std::vector<float> &samples)
{
    PACK(samples.data(), 4, MPI_FLOAT);
    PACK(samples.data(), 4, MPI_INT); /* UNOPTIMISED EXPECT variable-type 0-1: 'samples' */
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    std::array<double, 4> corners = {};
    std::vector<long> counts(4);
    std::vector<float> samples(4);
    std::vector<std::complex<double>> waves(2);
    std::complex<float> phase;
    std::string name = "short";
    grid::Cell cell;

    PACK(corners.data(), 4, MPI_DOUBLE);
    PACK(corners.data(), 5, MPI_DOUBLE); /* EXPECT buffer-overrun 0-1: 'corners' of 32 bytes */
    PACK(grid::shape.data(), 3, MPI_INT);
    PACK(grid::shape.data(), 3, MPI_FLOAT); /* EXPECT variable-type 0-1: 'shape' */
    PACK(counts.data(), 4, MPI_LONG);
    PACK(counts.data(), 4, MPI_DOUBLE); /* UNOPTIMISED EXPECT variable-type 0-1: 'counts' */
    PACK(reinterpret_cast<double *>(counts.data()), 4, MPI_DOUBLE);
    PACK(waves.data(), 4, MPI_DOUBLE);
    PACK(&phase, 1, MPI_CXX_FLOAT_COMPLEX);
    PACK(name.data(), 6, MPI_CHAR);
    PACK(&cell.step, 1, MPI_DOUBLE);
    PACK(cell.heat, 2, MPI_FLOAT);
    PACK(cell.heat, 1, MPI_DOUBLE); /* EXPECT variable-type 0-1: holds float */
    by_reference(samples);
    MPI_Finalize();
    std::puts("OK");
}
