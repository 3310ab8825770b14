/* Enters call paths in the record. Application thread. It needs no lock. */
#pragma once

#include "record/paths.h"

#include <stddef.h>

/* The site for these frames, which are given innermost first. `is_whole` says that the last has no
   caller. Returns 0 if the record has no room. */
uint64_t mg_frames_add(const uint64_t *frames, size_t count, bool is_whole);
