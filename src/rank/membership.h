/* The job that this process has joined, for the other files of this folder. Runs in the rank;
   async-signal-safe. */
#pragma once

#include "record/identity.h"

/* All zero until the record is opened. */
const struct mg_identity *mg_rank_identity(void);

/* The path of the job's folder in /dev/shm. */
const char *mg_rank_segment(void);

/* False in a child of the process that opened the record. */
bool mg_rank_is_this_process(void);
