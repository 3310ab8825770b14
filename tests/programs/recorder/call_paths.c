/* Reaches MPI in many ways, and compares each recorded path with the C library's backtrace. Run on 1
   rank, with two builds of path_plugin.c that differ in the size of a frame, and one that has no
   unwind tables. */
#include "own_record.h"

#include <alloca.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define FRAME static __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

enum { MOST_FRAMES = 256, RUNTIME_FRAMES = 3 };

typedef void way_fn(unsigned route);

static size_t depth;
static int is_whole, may_be_cut, searches;

/* Reading an unwind table begins with a search of the modules. */
int dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context)
{
    __typeof__(dl_iterate_phdr) *next = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    Dl_info caller;

    if (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libmpiguard"))
        __atomic_fetch_add(&searches, 1, __ATOMIC_RELAXED);
    return next(visit, context);
}

static const struct mg_thread_record *own_thread(void)
{
    for (uint32_t i = 0;; i++)
        if (record()->threads[i].tid == (uint32_t)gettid())
            return &record()->threads[i];
}

static uint64_t latest_collective(void)
{
    return own_thread()->ring[(own_thread()->collectives - 1) % MG_RECORD_RING].site;
}

static int is_repeated(void *const *frames, int index)
{
    for (int i = 0; i < index; i++)
        if (frames[i] == frames[index])
            return 1;
    return 0;
}

/* The first of the frames is in the function that called MPI, but at another line. */
static void compare(uint64_t site, void *const *frames, int count)
{
    const struct mg_paths *paths = &record()->paths;
    int next = 1;

    CHECK(llabs((long long)(mg_site_address(paths, site) - (uintptr_t)frames[0])) < 256);
    for (depth = 1; mg_site_caller(paths, site); depth++, next++) {
        site = mg_site_caller(paths, site);
        while (next < count && is_repeated(frames, next))
            next++;
        CHECK(next < count && mg_site_address(paths, site) == (uintptr_t)frames[next]);
    }
    is_whole = mg_site_is_path(site) && paths->callers[site - MG_SITE_PATH] == MG_PATH_WHOLE;
    CHECK(is_whole ? next < count && next >= count - RUNTIME_FRAMES : may_be_cut);
}

FRAME void leaf(void)
{
    void *frames[MOST_FRAMES];

    MPI_Barrier(WORLD);
    int count = backtrace(frames, MOST_FRAMES);
    compare(latest_collective(), frames, count);
}

static way_fn *const ways[8];

/* Each octal digit of a route chooses one frame. */
static inline __attribute__((always_inline)) void go_on(unsigned route)
{
    if (route)
        ways[route % 8](route / 8);
    else
        leaf();
    NO_TAIL_CALL();
}

#define PLAIN_WAY(name, bytes)                                                                     \
    FRAME void name(unsigned route)                                                                \
    {                                                                                              \
        volatile char room[bytes];                                                                 \
        room[0] = 0;                                                                               \
        go_on(route);                                                                              \
    }

PLAIN_WAY(small, 8)
PLAIN_WAY(twin, 8)
PLAIN_WAY(third, 8)
PLAIN_WAY(medium, 40)
PLAIN_WAY(large, 1 << 16)

FRAME void growing(unsigned route)
{
    ((volatile char *)alloca(1 + rand() % 100))[0] = 0;
    go_on(route);
}

FRAME void realigned(unsigned route)
{
    _Alignas(64) volatile char aligned[8];

    ((volatile char *)alloca(1 + route % 50))[0] = aligned[0] = 0;
    go_on(route);
}

/* Whoever calls it, it calls on from one depth of the stack, and leaves what earlier calls have
   written above that. */
static char *common_depth;

FRAME void levelling(unsigned route)
{
    char *here = __builtin_frame_address(0);

    ((volatile char *)alloca(here > common_depth ? (size_t)(here - common_depth) : 1))[0] = 0;
    go_on(route);
}

static way_fn *const ways[8] = { small, twin, third, medium, large, growing, realigned, levelling };

/* `digits` is at most 10. */
FRAME void wander(int rounds, int digits)
{
    common_depth = (char *)__builtin_frame_address(0) - 4096;
    for (int i = 0; i < rounds; i++)
        go_on((unsigned)rand() % (1U << 3 * digits));
}

/* In turns: levelling under a frame, and under two. The second leaves the first one's return address
   in place, within its own large frame. */
FRAME void meet_old_return_addresses(void)
{
    common_depth = (char *)__builtin_frame_address(0) - 4096;
    for (int i = 0; i < 12; i++)
        go_on(i % 4 < 2 ? 073 : 07);
}

FRAME void recurse(int levels)
{
    if (levels)
        recurse(levels - 1);
    else
        leaf();
    NO_TAIL_CALL();
}

FRAME void unwind_only_once(void)
{
    int before = 0;

    for (int round = 0; round < 2; round++) {
        before = searches;
        srand(1);
        wander(300, 3);
        CHECK(round > 0 || searches > before);
        NO_TAIL_CALL();
        __asm__ volatile("" : "+r"(round)); /* both rounds must run the same code */
    }
    CHECK(searches == before);
}

FRAME void post_and_make(MPI_Request *request, MPI_Comm *made)
{
    static int data;

    MPI_Irecv(&data, 1, MPI_INT, 0, 5, WORLD, request);
    MPI_Comm_dup(WORLD, made);
    NO_TAIL_CALL();
}

static int has_callers(uint64_t site)
{
    return site_is_in_program(site) && site_is_in_program(mg_site_caller(&record()->paths, site));
}

FRAME void objects_have_paths(void)
{
    MPI_Request request;
    MPI_Comm made;
    int found = 0, data = 0;

    post_and_make(&request, &made);
    for (uint32_t i = 0; i < record()->mpi.requests_used; i++)
        found += record()->requests[i].op.kind && has_callers(record()->requests[i].op.site);
    CHECK(found == 1 && has_callers(record()->comms[record()->mpi.comms_used - 1].site));
    CHECK(has_callers(record()->origins[record()->mpi.origins_used - 1].site));
    MPI_Send(&data, 1, MPI_INT, 0, 5, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&made);
}

FRAME void totals_go_by_path(void)
{
    uint32_t first = record()->mpi.site_totals_used;

    for (int i = 0; i < 30; i++) {
        __asm__ volatile("" : "+r"(i));
        go_on(i % 3 ? 01 : 02);
    }
    CHECK(record()->mpi.site_totals_used == first + 2);
    CHECK(record()->site_totals[first].count == 10 && record()->site_totals[first + 1].count == 20);
}

FRAME void poll_once(void)
{
    int flag;

    MPI_Iprobe(0, 77, WORLD, &flag, MPI_STATUS_IGNORE);
    NO_TAIL_CALL();
}

/* The same helper polls for one caller, and then for another at the same depth. */
FRAME void polls_have_paths(void)
{
    const struct mg_thread_record *thread = own_thread();

    poll_once();
    for (int i = 0; i < 300; i++)
        poll_once();
    CHECK(thread->missed[0].order == thread->progress && has_callers(thread->missed[0].site));
    CHECK(thread->missed[1].order == thread->progress &&
          thread->missed[1].site != thread->missed[0].site);
}

static void on_a_fiber(void)
{
    static char stack[1 << 18];
    ucontext_t fiber, home;

    getcontext(&fiber);
    fiber.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
    fiber.uc_link = &home;
    makecontext(&fiber, leaf, 0);
    swapcontext(&home, &fiber);
    CHECK(depth == 1 && !is_whole);
}

static void *in_a_thread(void *unused)
{
    wander(50, 3);
    return unused;
}

/* The next plug-in is likely to be loaded at the same address. */
FRAME void through_a_plugin(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    void (*call)(void (*)(void)) = dlsym(plugin, "call_through");

    for (int i = 0; i < 3; i++)
        call(leaf);
    dlclose(plugin);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    int level;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    leaf();
    CHECK(depth == 2);
    totals_go_by_path();
    objects_have_paths();
    polls_have_paths();
    meet_old_return_addresses();
    unwind_only_once();
    recurse(20);
    CHECK(depth == 4);
    for (int i = 1; i <= 2; i++)
        through_a_plugin(argv[i]);
    CHECK(pthread_create(&thread, NULL, in_a_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);

    may_be_cut = 1;
    recurse(200);
    CHECK(depth == 3 && !is_whole);
    through_a_plugin(argv[3]);
    CHECK(depth == 2 && !is_whole);
    on_a_fiber();

    /* A full table costs the callers, and never the line. */
    while (!record()->paths.addresses[MG_PATHS_FRAMES - 1])
        wander(100, 9);
    go_on(0123560);
    CHECK(depth == 1 && record()->mpi.gaps == MG_GAP_EVICTED);
    MPI_Finalize();
    puts("OK");
    return 0;
}
