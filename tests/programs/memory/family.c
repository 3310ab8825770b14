/* Correct: holds the whole allocator family to its contract, at and below the limits, and handles
   every refusal. */
#define _GNU_SOURCE
#include "room.h"

#include <errno.h>
#include <malloc.h>
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>

#define REFUSED(call) (errno = 0, (call) == NULL && errno == ENOMEM)

static void require_refusals(size_t bytes)
{
    char *kept = strdup("kept");
    void *untouched = &bytes;

    REQUIRE(REFUSED(malloc(bytes)));
    REQUIRE(REFUSED(calloc(bytes / 8, 8)));
    REQUIRE(REFUSED(realloc(kept, bytes)));
    REQUIRE(REFUSED(reallocarray(kept, bytes / 8, 8)));
    REQUIRE(REFUSED(aligned_alloc(64, bytes)));
    REQUIRE(REFUSED(memalign(64, bytes)));
    REQUIRE(REFUSED(valloc(bytes)));
    REQUIRE(REFUSED(pvalloc(bytes)));
    REQUIRE(posix_memalign(&untouched, 64, bytes) == ENOMEM && untouched == &bytes);
    REQUIRE(strcmp(kept, "kept") == 0);
    free(kept);
}

static void require_block(void *block, size_t alignment, size_t bytes)
{
    REQUIRE(block && (uintptr_t)block % alignment == 0 && malloc_usable_size(block) >= bytes);
    ((char *)block)[0] = ((char *)block)[bytes - 1] = 1;
    free(block);
}

static void require_blocks(size_t bytes)
{
    void *block;
    char *zeros = calloc(bytes, 1);

    REQUIRE(zeros && !zeros[0] && !zeros[bytes - 1]);
    zeros[bytes - 1] = 7;
    REQUIRE((zeros = reallocarray(zeros, 2, bytes)) && zeros[bytes - 1] == 7);
    require_block(realloc(zeros, bytes), 8, bytes);
    require_block(malloc(bytes), 8, bytes);
    require_block(aligned_alloc(64, bytes), 64, bytes);
    require_block(memalign(256, bytes), 256, bytes);
    require_block(valloc(bytes), 4096, bytes);
    REQUIRE(posix_memalign(&block, 128, bytes) == 0);
    require_block(block, 128, bytes);
}

static void follow_limit(int resource)
{
    leave_room(resource, 256 * MIB);
    require_refusals(4 * GIB);
    require_blocks(8 * MIB);
    set_limit(resource, RLIM_INFINITY);
}

/* Each block fits alone. Growing the first needs room for the difference at most. */
static void count_what_is_held(void)
{
    void *first = malloc(2 * GIB);
    REQUIRE(first);
    leave_room(RLIMIT_AS, 256 * MIB);
    REQUIRE(REFUSED(malloc(2 * GIB)));
    REQUIRE((first = realloc(first, GIB)) || errno == ENOMEM);
    set_limit(RLIMIT_AS, RLIM_INFINITY);
    free(first);
}

static void *churn(void *seed)
{
    enum { SLOTS = 16, TURNS = 4000 };
    unsigned char *blocks[SLOTS] = { 0 };
    unsigned state = (unsigned)(uintptr_t)seed;

    for (int turn = 0; turn < TURNS; turn++) {
        int slot = rand_r(&state) % SLOTS;
        REQUIRE(!blocks[slot] || blocks[slot][0] == slot);
        if (turn % 3 == 0) {
            free(blocks[slot]);
            blocks[slot] = NULL;
        }
        REQUIRE(blocks[slot] = realloc(blocks[slot], (size_t)16 << rand_r(&state) % 17));
        blocks[slot][0] = (unsigned char)slot;
    }
    for (int slot = 0; slot < SLOTS; slot++)
        free(blocks[slot]);
    return NULL;
}

static void fork_among_threads(void)
{
    pthread_t threads[3];
    void *inherited = malloc(MIB);

    for (uintptr_t i = 0; i < 3; i++)
        REQUIRE(pthread_create(&threads[i], NULL, churn, (void *)i) == 0);
    for (int i = 0; i < 5; i++) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            free(inherited);
            require_blocks(MIB);
            _exit(0);
        }
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    free(inherited);
}

static void use_alloc_mem(void)
{
    void *block;
    int class;

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    leave_room(RLIMIT_AS, 256 * MIB);
    MPI_Error_class(MPI_Alloc_mem(16 * GIB, MPI_INFO_NULL, &block), &class);
    REQUIRE(class == MPI_ERR_NO_MEM);
    for (int i = 0; i < 100; i++) {
        REQUIRE(MPI_Alloc_mem(32 * MIB, MPI_INFO_NULL, &block) == MPI_SUCCESS);
        REQUIRE(MPI_Free_mem(block) == MPI_SUCCESS);
    }
    set_limit(RLIMIT_AS, RLIM_INFINITY);
}

int main(int argc, char **argv)
{
    volatile size_t half = SIZE_MAX / 2;
    void *block = NULL;

    follow_limit(RLIMIT_AS);
    fork_among_threads();
    MPI_Init(&argc, &argv);

    require_refusals(half + 9);
    REQUIRE(REFUSED(calloc(half, 4)));
    REQUIRE(REFUSED(reallocarray(NULL, half, 4)));
    REQUIRE(posix_memalign(&block, 24, 4 * MIB) == EINVAL && !block);
    for (size_t bytes = 64; bytes <= 16 * MIB; bytes *= 4)
        require_blocks(bytes);
    errno = EDOM;
    free(malloc(4 * MIB));
    REQUIRE(errno == EDOM);

    follow_limit(RLIMIT_AS);
    follow_limit(RLIMIT_DATA);
    use_alloc_mem();
    count_what_is_held();
    fork_among_threads();
    puts("OK");
    MPI_Finalize();
    return 0;
}
