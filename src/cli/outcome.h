/* How `mpiguard run` learns whether its jobs had errors: through MG_OUTCOME_VARIABLE. Offline. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

/* Sets the variable and returns the path. `report_dir` is absolute, or "" by default. */
const char *mg_outcome_expect(struct mg_arena *arena, const char *report_dir);

/* Whether the latest line of any job reports an error. Removes the file. */
bool mg_outcome_collect(struct mg_arena *arena, const char *path);
