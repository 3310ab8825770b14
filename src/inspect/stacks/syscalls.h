/* What a thread that is in a system call is doing. The inspector's child. */
#pragma once

#include "inspect/stacks/task.h"

/* "blocked reading stdin (read)". */
const char *mg_syscalls_describe(struct mg_arena *arena, const struct mg_task *task,
                                 struct mg_peek *peek);

/* The path at `address`, or "a file". */
const char *mg_syscalls_path(struct mg_arena *arena, struct mg_peek *peek, uint64_t address);

/* How many entries the array in the first argument has, if the call is a poll; otherwise 0. */
size_t mg_syscalls_poll_count(const struct mg_task *task);

/* Whether the thread waits for an event, and not for time to pass or for its own I/O. */
bool mg_syscalls_is_idle(const struct mg_task *task);
