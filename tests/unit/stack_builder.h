/* Gives the threads of a built job stacks, as the monitor would take them. */
#pragma once

#include "snapshot/model/snapshot.h"

/* An instruction of a function that has no line information. */
uint64_t build_symbol(struct mg_job *job, enum mg_owner owner, const char *function,
                      uint64_t offset);

/* The frames are given outermost first, and end with 0. */
void build_stack(struct mg_job *job, struct mg_thread *thread, const uint64_t *frames);

#define BUILD_STACK(job, thread, ...) build_stack(job, thread, (const uint64_t[]){ __VA_ARGS__, 0 })
