/* Finds who has called the function in which a thread rests, on AArch64. The inspector's child. */
#pragma once

#include "inspect/stacks/unwind.h"

/* Gives the stack from that caller outwards. Returns false if the call cannot be told. */
bool mg_leaf_caller_unwind(struct mg_target *target, const struct mg_task *task,
                           struct mg_native_stack *stack);
