/* Finds a call's path without unwinding. Application thread; each thread has its own places.

   A place is a call at one return address and one depth of the stack. When it is first met, the
   stack is walked, and the place keeps the slots that the walk has read. If they hold the same
   values at a later call, that call has the same path.

   Where a helper has several callers, one slot differs. Its value then leads to a further place,
   where the comparing goes on. So a call compares each slot once, however many callers there are.
 */
#pragma once

#include "base/hash.h"
#include "interpose/paths/walk.h"
#include "rank/context.h"

enum { MG_PLACES_BUCKET_BITS = 9, MG_PLACES_ROOM_WORDS = 8 * 1024 };

struct mg_place {
    uint64_t key;
    struct mg_place *next; /* in the bucket */
    uint64_t site;         /* 0 if the thread's stack in Python chooses a further place */
    uint64_t script;       /* in such a further place, 1 | the fingerprint of that stack */
    size_t first_check;    /* those before it have been compared on the way here */

    /* The last one always fails, and its slot is mg_places_end. */
    struct mg_check checks[];
};

extern __attribute__((visibility("hidden"))) const uint64_t mg_places_end;

/* When the room is used up, all places are forgotten, and the call cache is out of date. */
struct mg_places {
    struct mg_place *buckets[1 << MG_PLACES_BUCKET_BITS];
    uint32_t used_words;
    uint32_t loads; /* how many modules had been loaded when the oldest was made */
    uint64_t room[MG_PLACES_ROOM_WORDS];
    struct mg_walker walker;
};

/* `shim_site` is 0 unless the call came through a shim. */
MG_INLINE uint64_t mg_place_key(const struct mg_caller *caller, uint64_t shim_site)
{
    return (uintptr_t)caller->record * -0x61c88647 + caller->return_address + shim_site;
}

/* The first check that fails. The slots after it are not read, since they may be anybody's. */
MG_INLINE const struct mg_check *mg_checks_run(const struct mg_check *check, const uint64_t **slot)
{
    for (;; check += 8) {
#if __GNUC__ >= 8 || defined(__clang__)
#pragma GCC unroll 8
#endif
        for (int i = 0; i < 8; i++)
            if (*(*slot = check[i].slot) != check[i].value)
                return &check[i];
    }
}

/* Call this once, before any thread has places. */
void mg_places_start(void);

/* Makes the places the calling thread's. */
void mg_places_adopt(struct mg_places *places);

/* The place of the call of `frame`. Its site is the frame's if no path can be had. The place lasts
   until the next call of this function. The three arguments before `frame` are a struct mg_caller,
   passed in registers. */
const struct mg_place *mg_places_find(struct mg_places *places, const uint64_t *record,
                                      uint64_t return_address, uint64_t sp,
                                      const struct mg_frame *frame);
