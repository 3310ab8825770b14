/* Applies MPIGUARD_SUPPRESS in a rank. Application thread. */
#pragma once

#include <stdint.h>

/* Warns of the rules that make no sense. They are ignored, and the others still apply. */
void mg_suppress_warn_of_mistakes(void);

/* The checks that are silenced in one frame of a call path, as one bit for each. `address` is a
   return address or a frame of Python. The module's path is as the loader has it: empty for the
   program, and null if unknown. Not for two threads at once. */
uint64_t mg_suppress_in_frame(uint64_t address, const char *module_path, uint64_t offset);
