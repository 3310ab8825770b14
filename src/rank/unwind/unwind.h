/* Walks the calling thread's stack. Any context, also in malloc: nothing here allocates, opens a
   file, changes errno or can fault. */
#pragma once

#include "rank/unwind/cfi.h"

#include <stddef.h>

/* Writes the return addresses, innermost first, and returns their number. */
size_t mg_unwind_here(uint64_t *frames, size_t most);

/* Moves the cursor to the caller's frame. Returns false at the end of the stack. */
bool mg_unwind_step(struct mg_cursor *cursor);

/* An interrupted instruction has 1 added, so that every frame reads as a return address. */
static inline uint64_t mg_unwind_address(const struct mg_cursor *cursor)
{
    return cursor->registers.pc + cursor->interrupted;
}
