/* Finds the threads that are stuck inside another PMPI tool. Monitor or offline. */
#pragma once

#include "sampler/watch.h"

/* Shows each such thread of the host's snapshot as in its MPI call, of which no more is known. */
void mg_in_tool_review(struct mg_watch *watch, struct mg_job *job);
