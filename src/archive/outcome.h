/* Tells `mpiguard run` which of its jobs had an error. Monitor or offline.

   After each report, a monitor appends the line "1 JOB PATH" to a file if there is an unresolved
   error, and otherwise "0 JOB PATH". A healthy job never creates the file. If it cannot be written,
   one of the same name in /tmp takes its place. Neither side hangs on a stalled file system. */
#pragma once

#include "base/arena.h"
#include "base/options.h"

#include <stdbool.h>

#define MG_OUTCOME_VARIABLE MG_INTERNAL_PREFIX "OUTCOME"

struct mg_failed_jobs {
    MG_LIST(const char *) lines; /* "JOB PATH" */
};

/* Chooses the file, and names it in the environment of the jobs to come. */
void mg_outcome_expect(const char *report_dir);

void mg_outcome_tell(bool has_error, const char *job_id, const char *report_path);

/* The jobs whose latest line reports an error. Removes the file. */
struct mg_failed_jobs mg_outcome_collect(struct mg_arena *arena);
