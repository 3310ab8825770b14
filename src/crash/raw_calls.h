/* Sees the signal handlers and stacks that a program sets through syscall(2), past libc's own
   functions for them. Any context. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* Whether imports of this name may be redirected. */
static inline bool mg_raw_calls_want(const char *name)
{
    return name[0] == 's' && strcmp(name, "syscall") == 0;
}

/* What stands in for `definition`, or null to leave it alone. */
void *mg_raw_calls_replacement(void *definition);
