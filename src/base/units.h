/* Sizes and durations as people read them. Monitor or offline. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

/* "4194304 bytes (4.0 MiB)", or "8 bytes" below 1 KiB. */
const char *mg_units_bytes(struct mg_arena *arena, uint64_t bytes);

/* "0.4 s", "2 s", "5 min 3 s", "1 h 30 min". */
const char *mg_units_duration(struct mg_arena *arena, uint64_t duration_ms);
