/* Passes on MPI_UNWEIGHTED of mpi_f08, under the name that Intel's Fortran compilers give it. */
#include <mpi.h>
#include <stdio.h>

int mpi_f08_link_constants_mp_mpi_unweighted_;

int main(int argc, char **argv)
{
    int *sentinel = &mpi_f08_link_constants_mp_mpi_unweighted_, self = 0, degree, weighted;
    MPI_Comm graph;

    MPI_Init(&argc, &argv);
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &self, sentinel, 1, &self, sentinel,
                                   MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &degree, &degree, &weighted);
    printf("weighted %d\n", weighted);
    MPI_Comm_free(&graph);
    return MPI_Finalize();
}
