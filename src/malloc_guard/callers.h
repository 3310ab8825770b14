/* Who called the allocator, and whether they look at what it returns. Application thread. */
#pragma once

#include "record/memory.h"

/* Fills zeroed `frames` with return addresses from `caller` outwards. Keeps errno. */
void mg_callers_unwind(uint64_t frames[MG_MEMORY_FRAMES], const void *caller);

/* Whether the pointer that is returned to `frames` evidently goes untested. False when in doubt. */
bool mg_callers_ignore_result(const uint64_t frames[MG_MEMORY_FRAMES]);
