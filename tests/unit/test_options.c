/* The option parser, on values as people type them. */
#include "unit.h"

#include "base/compiler.h"
#include "base/options.h"

#include <stdio.h>
#include <string.h>

#define MINUTE UINT64_C(60000)
#define MIB (UINT64_C(1) << 20)

static struct mg_options options;
static char complaint[1024];

static void note(const char *sentence, void *context)
{
    snprintf(context, sizeof complaint, "%s", sentence);
}

static int parse(const char *name, const char *value)
{
    static char entry[2 * MG_OPTION_TEXT_BYTES];
    snprintf(entry, sizeof entry, "%s=%s", name, value);
    complaint[0] = '\0';
    return mg_options_parse(&options, (char *[]){ "HOME=/home/u", entry, NULL }, note, complaint);
}

static const char *current(const struct mg_option *option)
{
    static char text[MG_OPTION_TEXT_BYTES];
    mg_options_format(&options, option, text, sizeof text);
    return text;
}

struct reading {
    const char *typed;
    uint64_t meant;
};

static void expect_readings(const char *name, const uint64_t *field, const struct reading *readings)
{
    for (; readings->typed; readings++)
        if (parse(name, readings->typed) != 0 || *field != readings->meant)
            fail_msg("'%s' gave %llu %s", readings->typed, (unsigned long long)*field, complaint);
}

static void expect_refusals(const char *name, const uint64_t *field, const char *const *values)
{
    parse(name, "");
    uint64_t by_default = *field;
    for (; *values; values++) {
        if (parse(name, *values) != 1 || *field != by_default)
            fail_msg("'%s' was taken for %llu", *values, (unsigned long long)*field);
        assert_contains(complaint, name);
        assert_contains(complaint, *values);
    }
}

TEST(durations_are_read_as_meant)
{
    static const struct reading readings[] = {
        { "90", 90000 },
        { "90s", 90000 },
        { " '90 Seconds' ", 90000 },
        { "\"5M\"\r\n", 5 * MINUTE },
        { "5 min", 5 * MINUTE },
        { "1.5h", 90 * MINUTE },
        { "1h30m", 90 * MINUTE },
        { "1 h 30 min", 90 * MINUTE },
        { ".5", 500 },
        { "2.", 2000 },
        { "010", 10000 },
        { "250ms", 250 },
        { "0.0001", 1 },
        { "00:05:00", 5 * MINUTE },
        { "5:30", 330000 },
        { "90:00", 90 * MINUTE },
        { "48:00:00", 2880 * MINUTE },
        { "1-12:00:00", 2160 * MINUTE },
        { "1-12:30", 2190 * MINUTE },
        { "2d", 2880 * MINUTE },
        { "", 5 * MINUTE },
        { "''", 5 * MINUTE },
        { "OFF", MG_TIMEOUT_OFF },
        { "never", MG_TIMEOUT_OFF },
        { "0", MG_TIMEOUT_OFF },
        { 0 },
    };
    expect_readings("MPIGUARD_TIMEOUT", &options.timeout_ms, readings);
}

TEST(doubtful_durations_are_refused)
{
    expect_refusals(
        "MPIGUARD_TIMEOUT", &options.timeout_ms,
        (const char *[]){ "-5",          "1,5h", "5x", "1h30",  "30s1h", "1e3",
                          "0x10",        "m",    ".",  "1.2.3", "5 5",   "1:60",
                          "1:2:3:4",     ":30",  "5:", "1-2",   "nan",   "99999999999999999999999",
                          "9999999999d", NULL });
}

TEST(sizes_are_read_as_meant)
{
    static const struct reading readings[] = {
        { "2G", 2048 * MIB },
        { "2gb", 2048 * MIB },
        { "1.5 GiB", 1536 * MIB },
        { "1500MiB", 1500 * MIB },
        { "512Mi", 512 * MIB },
        { "512k", MIB / 2 },
        { "1T", MIB * MIB },
        { "4096B", 4096 },
        { "104857600", 100 * MIB },
        { "none", 0 },
        { "unlimited", 0 },
        { "0", 0 },
        { 0 },
    };
    expect_readings("MPIGUARD_MEM_LIMIT", &options.mem_limit_bytes, readings);
}

TEST(doubtful_sizes_are_refused)
{
    expect_refusals("MPIGUARD_MEM_LIMIT", &options.mem_limit_bytes,
                    (const char *[]){ "2048", "1.5", "-1G", "2,5G", "1,500M", "G", "2GG", "2G5",
                                      "80%", "99999999999T", "18446744073709551616", NULL });
}

TEST(choices_and_booleans_ignore_case_and_wrapping)
{
    assert_int_equal(parse("MPIGUARD_ON_HANG", " 'Abort_Deadlock'"), 0);
    assert_int_equal(options.on_hang, MG_ON_HANG_ABORT_DEADLOCK);
    assert_int_equal(parse("MPIGUARD_MALLOC", "0"), 0);
    assert_int_equal(options.malloc, MG_MALLOC_OFF);

    static const char *const words[] = { "0", "1", "False", "TRUE", "no", "Yes", "off", "ON" };
    for (size_t i = 0; i < MG_LENGTH(words); i++) {
        assert_int_equal(parse("MPIGUARD_VERBOSE", words[i]), 0);
        assert_int_equal(options.verbose, i % 2);
    }
}

TEST(a_mistake_names_the_nearest_spelling)
{
    static const char *const mistakes[][3] = {
        { "MPIGUARD_TIMOUT", "2", "did you mean MPIGUARD_TIMEOUT?" },
        { "MPIGUARD_timeout", "2", "did you mean MPIGUARD_TIMEOUT?" },
        { "MPIGUARD_TIMEOUT_SECONDS", "2", "did you mean MPIGUARD_TIMEOUT?" },
        { "MPIGUARD_ONHANG", "abort", "did you mean MPIGUARD_ON_HANG?" },
        { "MPIGUARD_MEMORY_LIMIT", "2G", "did you mean MPIGUARD_MEM_LIMIT?" },
        { "MPIGUARD_REPORT_DIR", "/tmp", "did you mean MPIGUARD_DIR?" },
        { "MPIGUARD_DISABLED", "1", "did you mean MPIGUARD_DISABLE?" },
        { "MPIGUARD_", "1", "the nearest is" },
        { "MPIGUARD_ON_HANG", "abrot", "did you mean 'abort'?" },
        { "MPIGUARD_ON_HANG", "abort deadlock", "did you mean 'abort-deadlock'?" },
        { "MPIGUARD_ON_HANG", "kill", "takes report, abort-deadlock or abort" },
        { "MPIGUARD_CHECK", "stirct", "did you mean 'strict'?" },
        { "MPIGUARD_VERBOSE", "ture", "did you mean 'true'?" },
        { "MPIGUARD_TIMEOUT", "of", "did you mean 'off'?" },
    };
    for (size_t i = 0; i < MG_LENGTH(mistakes); i++) {
        assert_int_equal(parse(mistakes[i][0], mistakes[i][1]), 1);
        assert_contains(complaint, mistakes[i][0]);
        assert_contains(complaint, mistakes[i][2]);
    }
}

TEST(a_mistake_spoils_no_other_setting)
{
    char *environment[] = { "MPIGUARD_X=1", "MPIGUARD_CHECK=strict", "MPIGUARD_CRASH=?", NULL };
    assert_int_equal(mg_options_parse(&options, environment, NULL, NULL), 2);
    assert_int_equal(options.check, MG_CHECK_STRICT);
    assert_int_equal(options.crash, MG_CRASH_RANKS);
    assert_int_equal(mg_options_parse(&options, NULL, NULL, NULL), 0);
    assert_int_equal(options.check, MG_CHECK_BASIC);
}

TEST(other_peoples_names_are_no_mistake)
{
    assert_int_equal(parse(MG_INTERNAL_PREFIX "ANYTHING", "x"), 0);
    assert_int_equal(parse("MPIGUARD_ROOT", "/opt/mpiguard"), 0);
    assert_int_equal(parse("MPIGUARDIAN", "x"), 0);
}

TEST(paths_keep_their_case_and_are_never_cut_short)
{
    assert_int_equal(parse("MPIGUARD_DIR", " \"/Scratch/My Runs=2\" "), 0);
    assert_string_equal(options.dir, "/Scratch/My Runs=2");
    assert_int_equal(parse("MPIGUARD_DIR", "~/reports"), 0);
    assert_string_equal(options.dir, "/home/u/reports");

    char path[MG_OPTION_TEXT_BYTES + 1] = "";
    memset(path, 'x', MG_OPTION_TEXT_BYTES);
    assert_int_equal(parse("MPIGUARD_DIR", path + 1), 0);
    assert_string_equal(options.dir, path + 1);
    assert_int_equal(parse("MPIGUARD_DIR", path), 1);
    assert_string_equal(options.dir, "");
    assert_int_equal(parse("MPIGUARD_ON_HANG", path), 1);
    assert_contains(complaint, "abort-deadlock or abort");
}

TEST(the_table_tells_the_truth)
{
    for (const struct mg_option *row = mg_option_table; row < mg_option_table + MG_OPTION_COUNT;
         row++) {
        assert_int_equal(parse(row->variable, ""), 0);
        assert_string_equal(current(row), row->values[0] ? row->default_text : "");
        for (const char *const *value = row->values; *value; value++) {
            char formatted[64];
            assert_int_equal(parse(row->variable, *value), 0);
            if (row->type == MG_OPTION_CHOICE)
                assert_string_equal(current(row), *value);
            mg_options_format(&options, row, formatted, sizeof formatted);
            assert_int_equal(parse(row->variable, formatted), 0);
            assert_string_equal(current(row), formatted);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_read_as_meant),
        cmocka_unit_test(doubtful_durations_are_refused),
        cmocka_unit_test(sizes_are_read_as_meant),
        cmocka_unit_test(doubtful_sizes_are_refused),
        cmocka_unit_test(choices_and_booleans_ignore_case_and_wrapping),
        cmocka_unit_test(a_mistake_names_the_nearest_spelling),
        cmocka_unit_test(a_mistake_spoils_no_other_setting),
        cmocka_unit_test(other_peoples_names_are_no_mistake),
        cmocka_unit_test(paths_keep_their_case_and_are_never_cut_short),
        cmocka_unit_test(the_table_tells_the_truth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
