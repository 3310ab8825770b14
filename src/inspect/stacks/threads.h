/* The threads of a live process: what each is doing, and where. The inspector's child. */
#pragma once

#include "inspect/symbols/binary.h"
#include "snapshot/model/snapshot.h"

/* Fills in the threads of the job's one rank, and gives its host a remark if stacks are missing.
   With `binaries` null it takes no stacks. Returns false if some thread is
   still traced, so that the calling process must exit. */
bool mg_threads_inspect(struct mg_binaries *binaries, bool may_halt, struct mg_job *job);
