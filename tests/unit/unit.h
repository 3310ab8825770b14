/* cmocka with the headers that it needs, and what most unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Opens a test that takes no state. */
#define TEST(name) static void name(void **state __attribute__((unused)))

/* Fails the test, and shows both strings, unless `text` holds `part`. */
#define assert_contains(text, part) mg_test_contains(text, part, __FILE__, __LINE__)

void mg_test_contains(const char *text, const char *part, const char *file, int line);
