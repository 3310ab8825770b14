/* The allocator family's slow path. Application thread. */
#pragma once

#include "malloc_guard/refusals.h"

/* Checks the request, forwards it and counts the block. On failure errno says why. */
void *mg_serve_allocation(enum mg_allocator allocator, size_t items, size_t item_bytes,
                          size_t alignment, void *old_block, const void *caller);
void *mg_serve_resolved(const struct mg_allocation *allocation);
int mg_serve_posix_memalign(void **result, size_t alignment, size_t bytes, const void *caller);

/* Records that the allocator has failed a request that took the fast path. */
void mg_serve_failure(const struct mg_allocation *allocation);

/* For a thread inside the guard: only the check. A request that fails it has been recorded as
   refused. */
bool mg_serve_admits(const struct mg_allocation *allocation);

/* For a thread inside the guard: only the counting, of a new block and of one that is about to
   be freed. */
void mg_serve_book(void *block, size_t bytes, const void *caller);
void mg_serve_release(void *block);

void mg_serve_free(void *block);
