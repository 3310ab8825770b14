/* More of what the index of heap blocks knows, for strict mode. Application thread. Each function
   keeps errno. */
#pragma once

#include "malloc_guard/malloc_guard.h"

/* For a range that starts in no block. Finds a block that the range runs into, or one whose padding
   it starts in. */
MG_EXPORT bool mg_malloc_find_neighbour(uintptr_t start, uintptr_t end,
                                        struct mg_heap_block *block);

/* Whether a block with just this start and size is among the last that were freed, and none has
   taken its place. */
MG_EXPORT bool mg_malloc_was_just_freed(uintptr_t start, size_t bytes);

/* The first has the line noted that frees the block at this address. The second gives that line as
   a return address, or 0. */
MG_EXPORT void mg_malloc_watch_block(uintptr_t address);
MG_EXPORT uint64_t mg_malloc_find_free(uint64_t serial);
