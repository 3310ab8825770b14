/* The last rank meets the shortage of memory that the argument names, while the others wait. */
#define _GNU_SOURCE
#include "room.h"

#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

static char *volatile kept;
static char *volatile nowhere;

static void unchecked(void)
{
    leave_room(RLIMIT_AS, 256 * MIB);
    kept = malloc(3000000000); /* UNCHECKED */
    char *volatile other = malloc(MIB);
    MPI_Barrier(MPI_COMM_SELF);
    MPI_Barrier(MPI_COMM_SELF);
    kept[100000] = other[0]; /* USES_NULL */
}

static void null_buffer(void)
{
    leave_room(RLIMIT_AS, 256 * MIB);
    kept = malloc(3000000000); /* NULL_BUFFER */
    MPI_Send(kept, 1000, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
}

static void data_limit(void)
{
    leave_room(RLIMIT_DATA, 256 * MIB);
    if (!(kept = calloc(375000000, 8))) { /* DATA_LIMIT */
        fprintf(stderr, "no memory\n");
        exit(3);
    }
}

static void negative_size(void)
{
    volatile int cells = -1294967296;
    if (!(kept = malloc(cells))) /* NEGATIVE_SIZE */
        MPI_Abort(MPI_COMM_WORLD, 4);
}

static void alloc_mem(void)
{
    void *block;
    leave_room(RLIMIT_AS, 256 * MIB);
    MPI_Alloc_mem(3000000000, MPI_INFO_NULL, &block); /* ALLOC_MEM */
}

static void window(void)
{
    void *base;
    MPI_Win win;
    leave_room(RLIMIT_AS, 256 * MIB);
    MPI_Win_allocate_shared(3000000000, 1, MPI_INFO_NULL, MPI_COMM_SELF, &base, &win); /* WINDOW */
}

static void receive(void)
{
    leave_room(RLIMIT_AS, 256 * MIB);
    MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* RECEIVE */
}

static void *idle(void *unused)
{
    return unused;
}

static void thread(void)
{
    pthread_t helper;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 512 * MIB);
    leave_room(RLIMIT_AS, 256 * MIB);
    if (pthread_create(&helper, &attributes, idle, NULL) != 0) /* THREAD */
        abort();
}

/* Down to the last page, so that the handler and the report have nothing to work with. */
static void exhausted(void)
{
    leave_room(RLIMIT_AS, 64 * MIB);
    for (;;) {
        kept = malloc(1000); /* EXHAUSTED */
        if (!kept)
            while (mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
                continue;
        kept[0] = 1;
    }
}

static void map_failed(void)
{
    leave_room(RLIMIT_AS, 256 * MIB);
    kept = mmap(NULL, GIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    kept[0] = 1; /* MAP_FAILED_USED */
}

static int descend(int depth)
{
    volatile char frame[64 * KIB];
    frame[0] = (char)depth;
    return depth ? descend(depth - 1) + frame[0] : 0;
}

static void stack(void)
{
    set_limit(RLIMIT_STACK, 8 * MIB);
    leave_room(RLIMIT_AS, MIB);
    descend(100);
}

static void handled(void)
{
    leave_room(RLIMIT_AS, 256 * MIB);
    kept = malloc(3000000000); /* HANDLED */
    if (!kept)
        kept = malloc(1000);
}

static void handled_then_null(void)
{
    handled();
    nowhere[0] = 1;
}

static void handled_then_abort(void)
{
    handled();
    abort();
}

static void went_on_then_null(void)
{
    leave_room(RLIMIT_AS, 256 * MIB);
    if (!(kept = malloc(3000000000)))
        puts("doing without");
    MPI_Barrier(MPI_COMM_SELF);
    nowhere[0] = 1;
}

static void probed_then_null(void)
{
    void *blocks[64];
    int held = 0;
    leave_room(RLIMIT_AS, 256 * MIB);
    while ((blocks[held] = malloc(32 * MIB)))
        held++;
    while (held)
        free(blocks[--held]);
    nowhere[0] = 1;
}

static void skips_barrier(void)
{
    leave_room(RLIMIT_AS, 256 * MIB);
    if (!(kept = malloc(3000000000))) { /* GIVES_UP */
        MPI_Finalize();
        exit(0);
    }
}

/* For a budget of 200 MiB: what is freed does not count, and the small blocks do. */
static void budget(void)
{
    for (int i = 0; i < 50; i++) {
        REQUIRE(kept = malloc(100 * MIB));
        free(kept);
    }
    size_t bytes = 0;
    while ((kept = malloc(1000))) /* BUDGET */
        bytes += 1000;
    REQUIRE(bytes > 150 * MIB && bytes < 200 * MIB);
    exit(5);
}

static void requests(void)
{
    MPI_Request request;
    leave_room(RLIMIT_AS, 64 * MIB);
    for (;;)
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request); /* REQUESTS */
}

static void datatypes(void)
{
    MPI_Datatype type;
    leave_room(RLIMIT_AS, 32 * MIB);
    for (;;)
        MPI_Type_vector(2, 1, 2, MPI_INT, &type); /* DATATYPES */
}

/* Plays the kernel's part, on a mock of the cgroup's files. */
static void oom_killer(void)
{
    memset(kept = malloc(64 * MIB), 1, 64 * MIB); /* OVERSIZED */
    sleep(1);
    REQUIRE(system("echo oom_kill 1 >\"$OOM_COUNTER\"") == 0);
    raise(SIGKILL);
}

static void leak(void)
{
    for (int step = 0; step < 30; step++) {
        free(malloc(64 * MIB));
        memset(kept = malloc(4 * MIB), 1, 4 * MIB); /* LARGE_LEAK */
        for (int i = 0; i < 4000; i++)
            memset(kept = malloc(500), 1, 500); /* SMALL_LEAK */
        usleep(80000);
    }
    raise(SIGKILL);
}

static void leak_before_init(void)
{
    memset(kept = malloc(100 * MIB), 1, 100 * MIB); /* EARLY_LEAK */
}

#define SCENARIO(name)                                                                             \
    {                                                                                              \
#name, name                                                                                \
    }

static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {
    SCENARIO(unchecked),
    SCENARIO(null_buffer),
    SCENARIO(data_limit),
    SCENARIO(negative_size),
    SCENARIO(alloc_mem),
    SCENARIO(thread),
    SCENARIO(exhausted),
    SCENARIO(map_failed),
    SCENARIO(stack),
    SCENARIO(handled),
    SCENARIO(handled_then_null),
    SCENARIO(handled_then_abort),
    SCENARIO(went_on_then_null),
    SCENARIO(probed_then_null),
    SCENARIO(budget),
    SCENARIO(requests),
    SCENARIO(datatypes),
    SCENARIO(leak),
    SCENARIO(receive),
    SCENARIO(window),
    SCENARIO(oom_killer),
    SCENARIO(skips_barrier),
};

int main(int argc, char **argv)
{
    int world_rank, world_size;

    if (strcmp(argv[1], "leak") == 0)
        leak_before_init();
    if (strcmp(argv[1], "before_init") == 0)
        data_limit();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    MPI_Barrier(MPI_COMM_WORLD);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
        if (world_rank == world_size - 1 && strcmp(argv[1], scenarios[i].name) == 0)
            scenarios[i].run();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
