/* Holds the look-up of heap blocks to a list of its own. Prints how many it found. */
#define _GNU_SOURCE
#include "malloc_guard/malloc_guard.h"
#include "room.h"

#include <dlfcn.h>
#include <mpi.h>

enum { SLOTS = 500, TURNS = 30000 };

static __typeof__(mg_malloc_find_block) *find;

static bool finds(char *start, size_t bytes, size_t offset)
{
    struct mg_heap_block block;
    return find(start + offset, &block) && block.start == (uintptr_t)start && block.bytes == bytes;
}

int main(int argc, char **argv)
{
    static char *blocks[SLOTS];
    static size_t sizes[SLOTS];
    struct mg_heap_block block;
    int found = 0;

    MPI_Init(&argc, &argv);
    REQUIRE(find = dlsym(RTLD_DEFAULT, "mg_malloc_find_block"));
    for (int turn = 0; turn < TURNS; turn++) {
        int slot = rand() % SLOTS;
        size_t bytes = 1 + rand() % (1 << rand() % 20);
        if (turn % 2) {
            blocks[slot] = realloc(blocks[slot], bytes);
        } else {
            free(blocks[slot]);
            REQUIRE(!finds(blocks[slot], sizes[slot], 0));
            blocks[slot] = turn % 4 ? calloc(bytes, 1) : aligned_alloc(64, bytes);
        }
        sizes[slot] = bytes;
    }
    for (int slot = 0; slot < SLOTS; slot++) {
        REQUIRE(!realloc(blocks[slot], (size_t)1 << 60));
        REQUIRE(!finds(blocks[slot], sizes[slot], sizes[slot]));
        found += finds(blocks[slot], sizes[slot], 0) &&
                 finds(blocks[slot], sizes[slot], sizes[slot] - 1);
    }
    REQUIRE(!find(&block, &block) && !find(blocks, &block));
    printf("found %d of %d\n", found, SLOTS);
    MPI_Finalize();
    return 0;
}
