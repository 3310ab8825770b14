/* The process that watches one job's ranks on one host. Only a rank starts it. */
#pragma once

#include "base/options.h"

/* Names a file for `mpiguard run`. After each report, the monitor appends the line "1 JOB PATH" to
   it if there is an unresolved error, and otherwise "0 JOB PATH". A healthy job never creates the
   file. */
#define MG_OUTCOME_VARIABLE MG_INTERNAL_PREFIX "OUTCOME"

/* The hidden verb `mpiguard steward JOB DIRECTORY`, which starts the monitor as its child. */
int mg_steward_main(int argc, char **argv);

/* It reads the MPIGUARD_* variables itself and warns of mistakes in them, so the command must not
   refuse those. */
int mg_monitor_main(const char *job_id, const char *start_directory);
