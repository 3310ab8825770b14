/* Finding a program by its name. Monitor or offline. */
#pragma once

#include "base/arena.h"

/* The executable file that a shell in `directory` would run for `name`, or null with errno set. A
   name without a slash is looked for on PATH. */
const char *mg_program_find(struct mg_arena *arena, const char *name, const char *directory);
