/* Correct: frees a block that glibc keeps, lowers the limits below that block's size, and gets it
   back. Then grows a block with room for the difference alone. */
#include "room.h"

#include <malloc.h>
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);

    void *block = malloc(GIB);
    leave_room(RLIMIT_AS, 128 * MIB);
    REQUIRE(block && (block = realloc(block, GIB + 64 * MIB)));
    free(block);
    set_limit(RLIMIT_AS, RLIM_INFINITY);

    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    REQUIRE(block = malloc(GIB));
    free(block);
    set_limit(RLIMIT_AS, 512 * MIB);
    set_limit(RLIMIT_DATA, 512 * MIB);
    REQUIRE(block = malloc(GIB));
    set_limit(RLIMIT_AS, RLIM_INFINITY);
    set_limit(RLIMIT_DATA, RLIM_INFINITY);

    puts("OK");
    MPI_Finalize();
    return 0;
}
