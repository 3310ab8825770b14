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

void __libc_free(void *block);

/* So many that the table has to grow. */
static void check_small_blocks(void)
{
    enum { COUNT = 50000 };
    static char *blocks[COUNT];

    for (int i = 0; i < COUNT; i++)
        blocks[i] = malloc(1 + i % 1100);
    for (int i = 0; i < COUNT; i++) {
        REQUIRE(finds(blocks[i], 1 + i % 1100, i % 1100));
        free(blocks[i]);
    }
}

/* Blocks that were freed behind the guard's back must not be taken for those that replace them. */
static void check_unseen_frees(void)
{
    enum { COUNT = 200 };
    char *blocks[COUNT];

    for (int turn = 0; turn < 12; turn++) {
        size_t bytes = 200 + turn * 1777 % 2500;

        for (int i = 0; i < COUNT; i++)
            blocks[i] = malloc(bytes);
        for (int i = 0; i < COUNT; i++) {
            for (size_t offset = 0; offset < bytes; offset += 100)
                REQUIRE(finds(blocks[i], bytes, offset));
            __libc_free(blocks[i]);
        }
    }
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
    if (found > 0) {
        check_small_blocks();
        check_unseen_frees();
    }
    printf("found %d of %d\n", found, SLOTS);
    MPI_Finalize();
    return 0;
}
