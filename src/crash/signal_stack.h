/* The memory of an alternate signal stack. Any context. */
#pragma once

#include <signal.h>
#include <stddef.h>

struct mg_signal_stack {
    stack_t range; /* for sigaltstack; `ss_sp` is null if there is no stack */
    size_t first_bytes;
};

/* `bytes` at its top can be used at once. An inaccessible page lies below its range. */
struct mg_signal_stack mg_signal_stack_map(size_t bytes);

void mg_signal_stack_unmap(const struct mg_signal_stack *stack);

static inline char *mg_signal_stack_top(const struct mg_signal_stack *stack)
{
    return (char *)stack->range.ss_sp + stack->range.ss_size;
}
