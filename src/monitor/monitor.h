/* The process that watches one job's ranks on one host. Only a rank starts it. */
#pragma once

#include "record/identity.h"

#include <stdbool.h>
#include <stdint.h>

/* The hidden verb `mpiguard steward JOB DIRECTORY`, which starts the monitor as its child. */
int mg_steward_main(int argc, char **argv);

struct mg_monitor_process {
    bool is_steward; /* or an anchor */
    char job_id[MG_JOB_ID_BYTES];
};

/* Returns false unless the process is a monitor, or a steward or an anchor of one. */
bool mg_monitor_identify(int32_t pid, struct mg_monitor_process *process);

static inline bool mg_monitor_is_process(int32_t pid)
{
    return mg_monitor_identify(pid, &(struct mg_monitor_process){ 0 });
}

/* It reads the MPIGUARD_* variables itself and warns of mistakes in them, so the command must not
   refuse those. */
int mg_monitor_main(const char *job_id, const char *start_directory);
