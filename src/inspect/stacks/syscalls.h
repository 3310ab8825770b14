/* What a thread that is in a system call is doing. The inspector's child. */
#pragma once

#include "inspect/stacks/task.h"

/* "blocked reading stdin (read)". */
const char *mg_syscalls_describe(struct mg_arena *arena, const struct mg_task *task,
                                 struct mg_peek *peek);

/* Whether the thread waits for an event, and not for time to pass or for its own I/O. */
bool mg_syscalls_is_idle(const struct mg_task *task);
