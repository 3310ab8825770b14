/* Arenas, rank sets, units and messages. */
#include "unit.h"

#include "base/hash.h"
#include "base/message.h"
#include "base/rankset.h"
#include "base/units.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static struct mg_arena arena;

TEST(allocations_are_zeroed_aligned_and_apart)
{
    unsigned char *blocks[200];
    for (size_t i = 0; i < MG_LENGTH(blocks); i++) {
        size_t bytes = i * i;
        blocks[i] = mg_arena_alloc(&arena, 1, bytes);
        assert_int_equal((uintptr_t)blocks[i] % (bytes % 64 ? _Alignof(max_align_t) : 64), 0);
        for (size_t j = 0; j < bytes; j++)
            assert_int_equal(blocks[i][j], 0);
        memset(blocks[i], (int)i, bytes);
    }
    for (size_t i = 1; i < MG_LENGTH(blocks); i++)
        assert_true(blocks[i][0] == i && blocks[i][i * i - 1] == i);
    assert_int_equal(strlen(mg_arena_printf(&arena, "%1000d", 7)), 1000);
}

TEST(an_arena_that_outgrows_the_heap_stays_zeroed_and_frees_its_dependent)
{
    enum { PIECES = 6000, PIECE_BYTES = 8000, LARGE_BYTES = 5 << 20 };
    static char *pieces[PIECES];
    struct mg_arena owner = { 0 }, dependent = { 0 };

    for (int i = 0; i < PIECES; i++) {
        size_t bytes = i % 1000 ? PIECE_BYTES : LARGE_BYTES;
        pieces[i] = MG_NEW(&dependent, char, bytes);
        assert_int_equal(pieces[i][0] | pieces[i][bytes - 1], 0);
        pieces[i][0] = pieces[i][bytes - 1] = (char)(i | 1);
    }
    for (int i = 0; i < PIECES; i++)
        assert_int_equal(pieces[i][0], (char)(i | 1));
    owner.dependent = &dependent;
    mg_arena_free(&owner);
    assert_null(dependent.blocks);
    assert_null(owner.dependent);
}

TEST(pushing_to_a_view_leaves_its_array_alone)
{
    int array[] = { 1, 2, 99 }, sum = 0;
    MG_LIST(int) list = { array, 2, 0 };
    for (int value = 3; value <= 100; value++)
        *MG_PUSH(&arena, list) = value;
    MG_EACH (value, list)
        sum += *value;
    assert_int_equal(sum, 5050);
    assert_int_equal(array[2], 99);

    list.count = 1;
    assert_int_equal(*MG_PUSH(&arena, list), 0);
}

enum { MODEL_RANKS = 600 };

static struct mg_rankset random_set(uint64_t seed, bool model[MODEL_RANKS])
{
    struct mg_rankset set = { 0 };
    for (uint64_t i = 0; i < seed % 120; i++) {
        uint64_t random = mg_hash_extend(seed, i);
        int32_t first = (int32_t)(random % (MODEL_RANKS - 30));
        int32_t last = first + (int32_t)((random >> 32) % (i % 16 ? 2 : 30));
        mg_rankset_add_span(&arena, &set, first, last);
        memset(model + first, true, (size_t)(last - first) + 1);
    }
    return set;
}

TEST(rank_sets_agree_with_arrays_of_flags)
{
    for (uint64_t seed = 0; seed < 500; seed++) {
        bool in_a[MODEL_RANKS] = { 0 }, in_b[MODEL_RANKS] = { 0 }, in_both = false;
        struct mg_rankset a = random_set(seed, in_a), b = random_set(seed * 7 + 1, in_b);
        bool overlap = mg_rankset_overlaps(&a, &b);
        mg_rankset_add_all(&arena, &a, &b);

        size_t count = 0;
        for (int32_t world_rank = 0; world_rank < MODEL_RANKS; world_rank++) {
            assert_int_equal(mg_rankset_has(&a, world_rank), in_a[world_rank] || in_b[world_rank]);
            count += in_a[world_rank] || in_b[world_rank];
            in_both |= in_a[world_rank] && in_b[world_rank];
        }
        assert_int_equal(overlap, in_both);
        assert_int_equal(mg_rankset_count(&a), count);
        for (size_t i = 1; i < a.spans.count; i++)
            assert_true(a.spans.items[i].first > a.spans.items[i - 1].last + 1);
    }
}

TEST(rank_sets_read_well)
{
    struct mg_rankset set = { 0 };
    assert_string_equal(mg_rankset_format(&arena, &set), "");
    set = mg_rankset_of(&arena, 3);
    assert_string_equal(mg_rankset_phrase(&arena, &set), "rank 3");
    mg_rankset_add_span(&arena, &set, 0, 1);
    assert_string_equal(mg_rankset_phrase(&arena, &set), "ranks 0-1,3");
    mg_rankset_add(&arena, &set, INT32_MAX);
    mg_rankset_add_span(&arena, &set, 2, INT32_MAX);
    assert_string_equal(mg_rankset_format(&arena, &set), "0-2147483647");

    struct mg_rankset even = { 0 };
    for (int32_t world_rank = 0; world_rank < 1024; world_rank += 2)
        mg_rankset_add(&arena, &even, world_rank);
    assert_string_equal(mg_rankset_phrase(&arena, &even), "ranks 0,2,4,6,... (512 ranks)");
}

TEST(units_read_well)
{
    assert_string_equal(mg_units_bytes(&arena, 1), "1 byte");
    assert_string_equal(mg_units_bytes(&arena, 1023), "1023 bytes");
    assert_string_equal(mg_units_bytes(&arena, 1048575), "1048575 bytes (1.0 MiB)");
    assert_string_equal(mg_units_bytes(&arena, UINT64_MAX),
                        "18446744073709551615 bytes (16.0 EiB)");
    assert_string_equal(mg_units_duration(&arena, 450), "0.4 s");
    assert_string_equal(mg_units_duration(&arena, 2900), "2 s");
    assert_string_equal(mg_units_duration(&arena, 303000), "5 min 3 s");
    assert_string_equal(mg_units_duration(&arena, 5400000), "1 h 30 min");
}

/* Returns what mg_message writes; with `has_reader` false, nobody is there to read it. */
static const char *message(const char *text, bool has_reader)
{
    int ends[2], saved = dup(STDERR_FILENO);
    assert_int_equal(pipe(ends), 0);
    dup2(ends[1], STDERR_FILENO);
    close(ends[1]);
    if (!has_reader)
        close(ends[0]);

    errno = EDOM;
    mg_message("%s", text);
    int error = errno;
    dup2(saved, STDERR_FILENO);
    close(saved);
    assert_int_equal(error, EDOM);

    char *line = MG_NEW(&arena, char, 8192);
    if (has_reader) {
        assert_true(read(ends[0], line, 8191) > 0);
        close(ends[0]);
    }
    return line;
}

TEST(a_message_is_one_line_of_plain_text)
{
    assert_string_equal(message("caf\xc3\xa9\n\033[2J \xff \xc2\x9b \xe2\x82", true),
                        "mpiguard: caf\xc3\xa9\\x0a\\x1b[2J \\xff \\xc2\\x9b \\xe2\\x82\n");

    const char *line = message(mg_arena_printf(&arena, "%9000d", 1), true);
    assert_string_equal(strchr(line, '\n') - 3, "...\n");
}

TEST(a_message_that_nobody_reads_raises_no_signal)
{
    signal(SIGPIPE, SIG_DFL);
    message("lost", false);

    /* Nor does it swallow a signal that is the program's own. */
    sigset_t pipe_only, pending;
    sigemptyset(&pipe_only);
    sigaddset(&pipe_only, SIGPIPE);
    sigprocmask(SIG_BLOCK, &pipe_only, NULL);
    raise(SIGPIPE);
    message("lost", false);
    sigpending(&pending);
    assert_true(sigismember(&pending, SIGPIPE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allocations_are_zeroed_aligned_and_apart),
        cmocka_unit_test(an_arena_that_outgrows_the_heap_stays_zeroed_and_frees_its_dependent),
        cmocka_unit_test(pushing_to_a_view_leaves_its_array_alone),
        cmocka_unit_test(rank_sets_agree_with_arrays_of_flags),
        cmocka_unit_test(rank_sets_read_well),
        cmocka_unit_test(units_read_well),
        cmocka_unit_test(a_message_is_one_line_of_plain_text),
        cmocka_unit_test(a_message_that_nobody_reads_raises_no_signal),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    mg_arena_free(&arena);
    return failures;
}
