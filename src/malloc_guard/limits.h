/* The limits on a process's memory, and how much of each is in use. Application thread. */
#pragma once

#include "record/memory.h"

#include <stddef.h>

/* The figures of this moment. Async-signal-safe; keeps errno. */
struct mg_memory_stock mg_limits_take_stock(void);

/* Measures the address space that loaded code takes, which no allocator can hand out. */
void mg_limits_survey_code(void);

/* Whether RLIMIT_AS or RLIMIT_DATA makes a block of `bytes` impossible, even if the allocator
   has memory in reserve. `held_bytes` are known to be in use. Keeps errno. */
bool mg_limits_rule_out(size_t bytes, uint64_t held_bytes);

/* Adds to the heap that MPIGUARD_MEM_LIMIT applies to, or takes from it. */
void mg_limits_charge(int64_t bytes);

/* Whether `bytes` more would take the heap past MPIGUARD_MEM_LIMIT. */
bool mg_limits_over_budget(size_t bytes);
