/* A cmocka program with one test that passes and one that is skipped. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void passes(void **state)
{
}

static void is_skipped(void **state)
{
    skip();
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(passes), cmocka_unit_test(is_skipped) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
