/* How the reader turns the code addresses in a part of a record into location ids without knowing
   that part's layout. Monitor or offline. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns the location id for an address, and 0 for 0. `exact` is true for a faulting instruction
   and false for a return address, which belongs to the instruction before it. */
typedef uint64_t mg_locate_fn(uint64_t address, bool exact, void *context);
