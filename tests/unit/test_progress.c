/* The progress line of `mpiguard report`, by a clock that the tests set. */
#include "unit.h"

#include "archive/archive.h"
#include "cli/progress.h"

#include <string.h>

enum { BEGAN_AT_MS = 70000 };

static char output[512];

static struct mg_progress begin(bool on_terminal)
{
    memset(output, 0, sizeof output);
    return (struct mg_progress){ .out = fmemopen(output, sizeof output - 1, "w"),
                                 .on_terminal = on_terminal,
                                 .shown_at_ms = BEGAN_AT_MS };
}

static const char *end(struct mg_progress *progress)
{
    mg_progress_clear(progress);
    assert_int_equal(fclose(progress->out), 0);
    return output;
}

static const char *merge(bool on_terminal, size_t files, uint64_t ms_each)
{
    struct mg_progress progress = begin(on_terminal);

    for (size_t done = 1; done <= files; done++)
        mg_progress_show(&progress, done, files, BEGAN_AT_MS + done * ms_each);
    return end(&progress);
}

TEST(a_short_merge_prints_nothing)
{
    assert_string_equal(merge(true, 249, 1), "");
    assert_string_equal(merge(false, 1999, 1), "");
}

TEST(a_log_gets_a_line_every_two_seconds)
{
    assert_string_equal(merge(false, 50, 100), "mpiguard: read 20 of 50 snapshots\n"
                                               "mpiguard: read 40 of 50 snapshots\n");
}

TEST(a_terminals_line_is_redrawn_finished_and_erased)
{
    assert_string_equal(merge(true, 7, 100),
                        "\rmpiguard: read 3 of 7 snapshots"
                        "\rmpiguard: read 6 of 7 snapshots"
                        "\rmpiguard: read 7 of 7 snapshots, analysing\r\033[K");
}

TEST(a_line_that_gave_way_is_not_erased_twice)
{
    struct mg_progress progress = begin(true);

    mg_progress_show(&progress, 1, 2, BEGAN_AT_MS + 250);
    mg_progress_clear(&progress);
    mg_progress_show(&progress, 2, 2, BEGAN_AT_MS + 251);
    assert_string_equal(end(&progress), "\rmpiguard: read 1 of 2 snapshots\r\033[K");
}

static void show_after_a_minute(size_t files_done, size_t files, void *context)
{
    struct mg_progress *progress = context;
    mg_progress_show(progress, files_done, files, progress->shown_at_ms + 60000);
}

TEST(loading_a_folder_tells_of_its_snapshots)
{
    struct mg_progress progress = begin(false);
    struct mg_report report = { 0 };
    struct mg_archive_source source = { .paths =
                                            (const char *[]){ MG_TESTS_DIR "/formats/1/deadlock" },
                                        .path_count = 1,
                                        .progress = show_after_a_minute,
                                        .context = &progress };

    assert_true(mg_archive_load(&report, &source));
    assert_string_equal(end(&progress), "mpiguard: read 1 of 1 snapshots, analysing\n");
    mg_report_free(&report);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_merge_prints_nothing),
        cmocka_unit_test(a_log_gets_a_line_every_two_seconds),
        cmocka_unit_test(a_terminals_line_is_redrawn_finished_and_erased),
        cmocka_unit_test(a_line_that_gave_way_is_not_erased_twice),
        cmocka_unit_test(loading_a_folder_tells_of_its_snapshots),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
