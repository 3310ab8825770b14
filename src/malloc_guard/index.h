/* Every live block in order of address, for strict checks. Application thread, busy. */
#ifndef MG_MALLOC_GUARD_INDEX_H
#define MG_MALLOC_GUARD_INDEX_H

#include "malloc_guard/malloc_guard.h"

/* A block that finds no room is left out, which can only hide a fault. Keeps errno. */
void mg_index_add(const struct mg_heap_block *block);

/* Returns what it knew of the block; `start` is 0 if nothing. */
struct mg_heap_block mg_index_take(const void *start);

#endif
