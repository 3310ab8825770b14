/* Passes Fortran's sentinels to each kind of C call as they are, and checks the results. */
#include <mpi.h>
#include <stdio.h>

#define CHECK(holds) ((holds) ? (void)0 : (void)printf("line %d: %s\n", __LINE__, #holds))

/* MPICH 4.0 refuses to pack anything from MPI_BOTTOM, even from C. */
#ifdef MPICH
enum { PACKED = 0 };
#else
enum { PACKED = 1 };
#endif

void misuse_(void *bottom, void *in_place, MPI_Status *status_ignore, MPI_Status *statuses_ignore,
             int *unweighted)
{
    static volatile int value;
    int other = 7, position = 0, degree, weighted, *slot, untouched = *(int *)status_ignore;
    MPI_Aint address = (MPI_Aint)&value;
    MPI_Datatype absolute;
    MPI_Request request;
    MPI_Comm self = MPI_COMM_WORLD, graph;
    MPI_File file;
    MPI_Win window;

    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &absolute);
    MPI_Type_commit(&absolute);

    MPI_Isend(&other, 1, MPI_INT, 0, 3, self, &request);
    MPI_Recv(bottom, 1, absolute, 0, 3, self, status_ignore);
    MPI_Waitall(1, &request, statuses_ignore);
    CHECK(value == 7 && *(int *)status_ignore == untouched);

    MPI_Allreduce(in_place, &other, 1, MPI_INT, MPI_SUM, self);
    CHECK(other == 7);

    value = 8;
    MPI_Pack(bottom, PACKED, absolute, &other, sizeof other, &position, self);
    CHECK(other == (PACKED ? 8 : 7));

    MPI_Win_allocate(64, 4, MPI_INFO_NULL, self, &slot, &window);
    MPI_Win_fence(0, window);
    MPI_Put(bottom, 1, absolute, 0, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK(*slot == 8);
    MPI_Win_free(&window);

    value = 9;
    MPI_File_open(self, "scratch.dat", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_write_at(file, 0, bottom, 1, absolute, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, &other, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(other == 9);
    MPI_File_close(&file);

    MPI_Dist_graph_create_adjacent(self, 1, (int[]){ 0 }, unweighted, 1, (int[]){ 0 }, unweighted,
                                   MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &degree, &degree, &weighted);
    CHECK(!weighted);
    MPI_Type_free(&absolute);
    puts("done");
}
