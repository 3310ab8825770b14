/* Works out which job `mpiguard report` is asked about. Offline. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

/* What mg_archive_load is to read. All zero is empty. */
struct mg_report_paths {
    MG_LIST(const char *) all;
};

/* Adds what one operand stands for: a report folder or a file in it, a job's id, or a folder of
   reports, of which the newest job's are taken. A null operand stands for `directory`, where jobs
   report by default. Jobs that died with their monitor are recovered on the way. Returns false
   after saying what was expected. */
bool mg_report_paths_add(struct mg_arena *arena, struct mg_report_paths *paths, const char *operand,
                         const char *directory);

/* Whether a report folder, which need not exist, belongs directly in `directory`. */
bool mg_report_paths_is_in(struct mg_arena *arena, const char *folder, const char *directory);
