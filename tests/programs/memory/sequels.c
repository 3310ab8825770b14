/* A request is refused, and the rank ends at once: of that, or of something else. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

static volatile size_t too_much = (size_t)1 << 60;
static volatile int count = -1, world_rank, verbose = 1;
static char *volatile kept, *volatile nowhere;

static void give_up(void)
{
    MPI_Abort(MPI_COMM_WORLD, 2);
}

static APART void check_count(void)
{
    if (count < 0)
        give_up();
}

static APART void clear(char *block)
{
    *(volatile char *)block = 0;
}

static void missing_input(void)
{
    if (!(kept = malloc(too_much)))
        puts("no cache");
    if (!fopen("no-such-input", "r")) {
        perror("no-such-input");
        give_up();
    }
}

static void bad_count(void)
{
    if (!(kept = malloc(too_much)) && world_rank == 0)
        puts("no cache");
    if (count < 0)
        give_up();
}

static void gives_up_anyway(void)
{
    if (!(kept = malloc(too_much)))
        puts("no cache");
    abort();
}

static void exits_on_bad_count(void)
{
    int has_cache = 1;
    if (!(kept = calloc(too_much, 1)))
        has_cache = 0;
    if (count < 0)
        exit(3);
    printf("%d\n", has_cache);
}

static APART int reserve(void)
{
    return (kept = malloc(too_much)) ? 0 : -1;
}

static void optional_in_helper(void)
{
    if (reserve() != 0)
        puts("no cache");
    if (count < 0)
        give_up();
}

static void aborts_in_next_stage(void)
{
    if (!(kept = malloc(too_much)))
        puts("no cache");
    check_count();
    puts("checked");
}

static void filled_if_there(void)
{
    char *cache = kept = malloc(too_much);
    for (int i = 0; cache && i < 100000; i++)
        cache[i] = (char)(i * 0.5);
    if (count < 0)
        abort();
}

static void other_null(void)
{
    if (!(kept = malloc(too_much)))
        puts("no cache");
    nowhere[0] = 1;
}

static void other_null_in_callee(void)
{
    char *volatile cache = malloc(too_much);
    if (!cache)
        puts("no cache");
    clear(nowhere);
    free(cache);
}

static void aligned_cache(void)
{
    if (posix_memalign((void **)&kept, 64, too_much) != 0)
        puts("no cache");
    if (count < 0)
        give_up();
}

static void says_so(void)
{
    if (!(kept = malloc(too_much))) {
        perror("malloc");
        fopen("no-such-folder/log", "w");
        give_up();
    }
}

static void either_of_two(void)
{
    char *grid = kept = malloc(too_much);
    if (!grid || count > 0)
        give_up();
}

static void flag_tested_later(void)
{
    volatile int failed = 0;
    if (!(kept = malloc(too_much)))
        failed = 1;
    if (verbose)
        puts("allocated");
    if (failed)
        give_up();
}

static void status_returned(void)
{
    if (reserve() < 0)
        give_up();
}

APART void reserve_with(int *status)
{
    if (!(kept = malloc(too_much)))
        *status = 12;
}

static void status_by_pointer(void)
{
    int status = 0;
    reserve_with(&status);
    if (status)
        give_up();
}

APART void require(int condition)
{
    if (!condition)
        give_up();
}

static void checked_by_helper(void)
{
    require((kept = malloc(too_much)) != NULL);
    puts("allocated");
}

static void warns_and_uses(void)
{
    char *grid = malloc(too_much);
    if (!grid)
        puts("no grid");
    ((volatile char *)grid)[verbose] = 1;
}

static void only_rank_0_speaks(void)
{
    if (!(kept = malloc(too_much))) {
        if (world_rank == 0)
            puts("no grid");
        exit(3);
    }
}

static void shared_way_out(void)
{
    if (!(kept = malloc(too_much)))
        goto failed;
    if (count > 0)
        goto failed;
    return;
failed:
    if (verbose)
        puts("failed");
    give_up();
}

static void exits_either_way(void)
{
    if (!(kept = malloc(too_much))) {
        puts("no grid");
        abort();
    }
    MPI_Finalize();
    exit(0);
}

static void aligned_grid(void)
{
    if (posix_memalign((void **)&kept, 64, too_much) != 0)
        give_up();
}

/* clang-format off */
#define SCENARIO(name) { #name, name }
/* clang-format on */

static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {
    SCENARIO(missing_input),
    SCENARIO(bad_count),
    SCENARIO(gives_up_anyway),
    SCENARIO(exits_on_bad_count),
    SCENARIO(optional_in_helper),
    SCENARIO(aborts_in_next_stage),
    SCENARIO(filled_if_there),
    SCENARIO(other_null),
    SCENARIO(other_null_in_callee),
    SCENARIO(aligned_cache),
    SCENARIO(says_so),
    SCENARIO(either_of_two),
    SCENARIO(flag_tested_later),
    SCENARIO(status_returned),
    SCENARIO(status_by_pointer),
    SCENARIO(checked_by_helper),
    SCENARIO(warns_and_uses),
    SCENARIO(only_rank_0_speaks),
    SCENARIO(shared_way_out),
    SCENARIO(exits_either_way),
    SCENARIO(aligned_grid),
};

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0)
            scenarios[i].run();
    if (strcmp(argv[1], "returns_from_main") == 0 && !(kept = malloc(too_much))) {
        puts("no grid");
        return 1;
    }
    return MPI_Finalize();
}
