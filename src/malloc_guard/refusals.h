/* Records refused requests, and what the thread does next. Application thread, inside the guard. */
#pragma once

#include "record/memory.h"

#include <stddef.h>

typedef void *mg_extra_fn(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

/* One call of the allocator family. */
struct mg_allocation {
    enum mg_allocator allocator;
    size_t items, item_bytes;
    size_t alignment; /* of the aligned forms */
    void *old_block;  /* of realloc */
    const void *caller;
    mg_extra_fn *extra; /* a function outside the family that is to serve it, or null */
    uintptr_t arguments[3];
};

/* Records it, and warns or ends the rank if MPIGUARD_MALLOC says so. Given MG_LIMIT_SYSTEM, it
   works out which limit applied. Keeps errno. */
void mg_refusals_add(const struct mg_allocation *allocation, enum mg_limit limit);

/* For a thread that has just had a refusal. It has got a block, or freed a large one. Either may
   show that it has handled the refusal. */
void mg_refusals_note_success(size_t bytes, const void *caller);
void mg_refusals_note_release(void);
