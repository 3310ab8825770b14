/* Fatal MPI errors, and faults inside MPI calls. */
#include "scenarios.h"

#include <stdlib.h>
#include <sys/mman.h>

static int data[8];

static void bad_rank(void)
{
    MPI_Comm solver;
    MPI_Comm_dup(MPI_COMM_SELF, &solver);
    MPI_Send(data, 3, MPI_INT, 17, 5, solver); /* bad_rank_LINE */
}

static void fatal_again(void)
{
    int bytes;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Send(data, -1, MPI_INT, 0, 5, MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Type_size(MPI_DATATYPE_NULL, &bytes); /* fatal_again_LINE */
}

static void truncated(void)
{
    if (world_rank == 0)
        MPI_Send(data, 8, MPI_INT, 1, 5, MPI_COMM_WORLD);
    else
        MPI_Recv(data, 2, MPI_INT, 0, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* truncated_LINE */
}

static void bad_write(void)
{
    MPI_File file;
    MPI_File_open(MPI_COMM_SELF, "output", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_write(file, data, -3, MPI_INT, MPI_STATUS_IGNORE); /* bad_write_LINE */
}

static void bad_target(void)
{
    MPI_Win window;
    void *base;
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, MPI_COMM_SELF, &base, &window);
    MPI_Win_fence(0, window);
    MPI_Put(data, 1, MPI_INT, 17, 0, 1, MPI_INT, window); /* bad_target_LINE */
}

static void aborts(void)
{
    MPI_Abort(MPI_COMM_WORLD, 23); /* aborts_LINE */
}

static void too_soon_or_late(void)
{
    MPI_Barrier(MPI_COMM_WORLD); /* too_soon_LINE too_late_LINE */
}

static void in_place(void)
{
    MPI_Allreduce(data, MPI_IN_PLACE, 2, MPI_INT, MPI_SUM, MPI_COMM_SELF); /* in_place_LINE */
}

static void displacement(void)
{
    const size_t half = (size_t)2 << 30;
    char *area = mmap(NULL, half + 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int counts[] = { 8 }, at[] = { -1294967296 };
    MPI_Datatype t = MPI_BYTE;
    MPI_Gatherv(data, 8, t, area + half, counts, at, t, 0, MPI_COMM_SELF); /* displacement_LINE */
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(bad_rank),
        SCENARIO(fatal_again),
        SCENARIO(truncated),
        SCENARIO(bad_write),
        SCENARIO(bad_target),
        SCENARIO(aborts),
        SCENARIO(in_place),
        SCENARIO(displacement),
        { "too_soon", too_soon_or_late, BEFORE_INIT },
        { "too_late", too_soon_or_late, AFTER_FINALIZE },
        { 0 },
    };
    return play(scenarios, argc, argv);
}
