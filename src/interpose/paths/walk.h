/* Walks the stack from a wrapper outwards, and notes each slot that it has read. Application
   thread.

   The unwind tables are read once for each return address. A walk stays within the thread's own
   stack, so it is safe whatever the tables and the stack hold. */
#pragma once

#include "rank/unwind/rules.h"
#include "record/paths.h"

#include <stddef.h>

enum { MG_WALK_RULE_BITS = 10, MG_WALK_CHECKS = 3 * MG_PATH_DEPTH };

/* Where a wrapper was called from. Taking it makes the compiler give the wrapper a frame record. */
struct mg_caller {
    const uint64_t *record; /* the caller's frame pointer, and then the return address */
    uint64_t return_address, sp;
};

#define MG_CALLER                                                                                  \
    ((struct mg_caller){ __builtin_frame_address(0), (uintptr_t)__builtin_return_address(0),       \
                         (uintptr_t)__builtin_dwarf_cfa() })

/* A slot of the stack, and what it held. */
struct mg_check {
    const uint64_t *slot;
    uint64_t value;
};

/* What one thread keeps between its walks. */
struct mg_walker {
    uintptr_t stack_low, stack_high;
    uint32_t rules_used;
    struct mg_kept_rule {
        uint64_t return_address; /* 0 in a free slot */
        struct mg_rule rule;
    } rules[1 << MG_WALK_RULE_BITS];
};

struct mg_walk {
    enum { MG_WALK_CUT, MG_WALK_WHOLE, MG_WALK_AT_PYTHON } end;
    size_t depth, check_count;
    uint64_t frames[MG_PATH_DEPTH]; /* innermost first */

    /* In the order of reading. Each slot's address follows from the values before it, so a walk
       from the same wrapper frame that meets the same values finds the same frames. */
    struct mg_check checks[MG_WALK_CHECKS];
};

/* Makes the walker the calling thread's. */
void mg_walker_adopt(struct mg_walker *walker);
void mg_walker_forget_rules(struct mg_walker *walker);

/* The frames begin with `site`, which is further out than the caller if a shim saved it. There are
   none if the walk did not get so far, or if Python made the call itself. */
void mg_walk(struct mg_walker *walker, const struct mg_caller *caller, uint64_t site,
             struct mg_walk *walk);
