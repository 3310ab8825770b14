/* Which ranks crowd each other, and which cores are idle. */
#include "unit.h"

#include "sampler/cores.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each mask has a bit for each core of one rank. */
static void assert_crowd(const unsigned *masks, size_t count, const char *ranks, int cores)
{
    struct mg_arena arena = { 0 };
    struct mg_binding bindings[8] = { 0 };

    for (size_t i = 0; i < count; i++) {
        bindings[i].world_rank = (int32_t)i;
        for (size_t core = 0; core < 8; core++)
            if (masks[i] >> core & 1)
                CPU_SET(core, &bindings[i].cores);
    }
    struct mg_crowd crowd = mg_cores_find_crowd(&arena, bindings, count);
    assert_string_equal(mg_rankset_format(&arena, &crowd.ranks), ranks);
    assert_int_equal(CPU_COUNT(&crowd.cores), cores);
    mg_arena_free(&arena);
}

static void ranks_that_outnumber_their_cores_are_a_crowd(void **state)
{
    (void)state;
    assert_crowd((unsigned[]){ 1, 1, 2, 4 }, 4, "0-1", 1);
    assert_crowd((unsigned[]){ 1, 2, 1, 2 }, 4, "0-3", 2);
    assert_crowd((unsigned[]){ 1, 2, 3, 0xff }, 4, "0-2", 2);
}

static void ranks_that_share_enough_cores_are_none(void **state)
{
    (void)state;
    assert_crowd((unsigned[]){ 1, 2, 4, 8 }, 4, "", 0);
    assert_crowd((unsigned[]){ 3, 3, 12, 12 }, 4, "", 0);
    assert_crowd((unsigned[]){ 1, 0xff, 0xff }, 3, "", 0);
}

static void read_times(struct mg_core_times *times, const char *text)
{
    int fd = memfd_create("stat", 0);
    char path[32];

    dprintf(fd, "%s", text);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    mg_cores_read_times(times, path);
    close(fd);
}

static void only_an_allowed_core_that_rests_is_idle(void **state)
{
    static struct mg_core_times before, after;
    cpu_set_t allowed = { 0 };

    (void)state;
    read_times(&before, "cpu  9 9 9 9\ncpu0 0 0 0 500\ncpu1 500 0 0 0\ncpu2 0 0 0 0\nintr 1\n");
    read_times(&after, "cpu  0 0 0 9999\ncpu0 90 0 0 510\ncpu1 510 0 0 50 40\ncpu2 0 0 0 100\n"
                       "cpu99999 0 0 0 1\nintr 2\n");
    CPU_SET(0, &allowed);
    CPU_SET(1, &allowed);
    CPU_SET(3, &allowed);
    cpu_set_t idle = mg_cores_idle(&allowed, &before, &after);
    assert_int_equal(CPU_COUNT(&idle), 1);
    assert_true(CPU_ISSET(1, &idle));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_that_outnumber_their_cores_are_a_crowd),
        cmocka_unit_test(ranks_that_share_enough_cores_are_none),
        cmocka_unit_test(only_an_allowed_core_that_rests_is_idle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
