/* Where the process started from. Runs in the rank; async-signal-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The working directory before the program could change it; "" if unknown. */
const char *mg_rank_start_directory(void);

/* Writes the absolute path of libmpiguard.so, links resolved. Returns false if it does not fit. */
bool mg_rank_library_path(char *path, size_t path_bytes);
