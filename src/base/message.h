/* One line on standard error, prefixed "mpiguard: ". Any context but a signal handler.

   A line goes out in one write, past stdio, with control characters escaped. It allocates nothing,
   keeps errno, and raises no SIGPIPE when nobody reads. */
#pragma once

#include "base/compiler.h"

void mg_message(const char *format, ...) MG_PRINTF(1, 2);
