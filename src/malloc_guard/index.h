/* Every live block, for strict checks. Application thread, inside the guard. */
#pragma once

#include "malloc_guard/malloc_guard.h"

/* A block that finds no room is left out, which can only hide a fault. Keeps errno. */
void mg_index_add(const void *start, size_t bytes, uint64_t site);

/* Fills in `known`, which may be null, if the block was listed. */
void mg_index_take(const void *start, struct mg_heap_block *known);
