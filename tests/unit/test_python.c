/* Python's command lines, versions and table of lines. */
#include "unit.h"

#include "base/python/command.h"
#include "record/python.h"

#include <string.h>

static void assert_target(const char *command, const char *expected)
{
    char arguments[256];
    size_t bytes = strlen(command) + 1;

    for (size_t i = 0; i < bytes; i++)
        arguments[i] = command[i] == ' ' ? '\0' : command[i];
    const char *target = mg_python_command_target(arguments, bytes);
    assert_string_equal(target ? target : "none", expected);
}

TEST(the_program_is_the_script_or_the_module)
{
    static const char *const cases[][2] = {
        { "python3 a.py b.py", "a.py" },
        { "python3 -uO -W error -Xdev a.py -m b", "a.py" },
        { "python3 -Wignore::ImportWarning --check-hash-based-pycs never a.py", "a.py" },
        { "python3 -- -a.py", "-a.py" },
        { "python3 -um solver.main a.py", "solver.main" },
        { "python3 -msolver", "solver" },
        { "python3 -m mpi4py -rc threads=False --profile mpe a.py", "a.py" },
        { "python3 -m mpi4py.futures -m solver", "solver" },
        { "python3 -m mpi4py -c pass", "none" },
        { "python3 -m mpi4py", "none" },
        { "python3 -c pass a.py", "none" },
        { "python3 - a.py", "none" },
        { "python3 -m", "none" },
        { "python3", "none" },
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_target(cases[i][0], cases[i][1]);
    assert_true(mg_python_is_command("/env/bin/python3.13"));
    assert_false(mg_python_is_command("/home/python3/solver"));
}

TEST(only_known_releases_are_read)
{
    assert_int_equal(mg_python_minor("3.8.20 | packaged"), 8);
    assert_int_equal(mg_python_minor("3.14.0rc2"), 14);
    assert_int_equal(mg_python_minor("3.14.0a1"), 0);
    assert_int_equal(mg_python_minor("3.99.0"), 0);
    assert_int_equal(mg_python_minor("2.7.18"), 0);
}

TEST(a_damaged_table_is_never_overrun)
{
    static struct mg_python_lines lines;
    struct mg_python_source source;
    uint64_t frame = mg_python_frame(MG_PYTHON_LINES - 1);
    struct mg_python_line *entry = &lines.entries[MG_PYTHON_LINES - 1];

    assert_false(mg_python_lines_read(&lines, frame, &source));
    memset(lines.text, 'x', sizeof lines.text);
    *entry = (struct mg_python_line){ 0, MG_PYTHON_TEXT_BYTES - 2, 7 };
    assert_true(mg_python_lines_read(&lines, frame - 1, &source));
    assert_int_equal(strlen(source.file), sizeof source.file - 1);
    assert_string_equal(source.function, "xx");
    assert_false(mg_python_lines_read(&lines, frame + 1, &source));
    entry->file_at = UINT32_MAX;
    assert_false(mg_python_lines_read(&lines, frame, &source));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_program_is_the_script_or_the_module),
        cmocka_unit_test(only_known_releases_are_read),
        cmocka_unit_test(a_damaged_table_is_never_overrun),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
