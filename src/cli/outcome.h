/* How `mpiguard run` learns of its jobs' findings, wherever their reports go. Offline.

   It names a file in MPIGUARD_INTERNAL_OUTCOME. After each analysis a monitor appends the line
   "1 JOB" if there is an unresolved error, and otherwise "0 JOB". A healthy job never makes the
   file.
 */
#ifndef MG_CLI_OUTCOME_H
#define MG_CLI_OUTCOME_H

#include "base/arena.h"

#include <stdbool.h>

/* Sets the variable and returns the path. `report_dir` is absolute, or "" by default. */
const char *mg_outcome_expect(struct mg_arena *arena, const char *report_dir);

/* Whether any job's last word is an unresolved error. Removes the file. */
bool mg_outcome_collect(struct mg_arena *arena, const char *path);

#endif
