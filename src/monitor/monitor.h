/* The process that watches one job's ranks on one host. Only a rank starts it. */
#pragma once

/* The hidden verb `mpiguard steward JOB DIRECTORY`, which starts the monitor as its child. */
int mg_steward_main(int argc, char **argv);

/* It reads the MPIGUARD_* variables itself and warns of mistakes in them, so the command must not
   refuse those. */
int mg_monitor_main(const char *job_id, const char *start_directory);
