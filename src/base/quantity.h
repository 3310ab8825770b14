/* Durations and sizes as people type them. Any context: no allocation, no locale. */
#pragma once

#include "base/text.h"

#include <stdint.h>

/* "90" (seconds), "500ms", "1.5h", "5 min", "1h30m", and Slurm's "5:00", "00:05:00" and
   "1-12:00:00". Returns false, and stores nothing, for anything else. */
bool mg_quantity_parse_duration(struct mg_text text, uint64_t *duration_ms);

/* "2G", "1.5 GB", "1500MiB", or a number of bytes. Every unit is a power of 1024, as in Slurm. */
bool mg_quantity_parse_size(struct mg_text text, uint64_t *bytes);
