/* Finds a call's path without unwinding. Application thread; each thread has its own places.

   A place is a call at one return address and one depth of the stack. When it is first met, the
   stack is walked, and the place keeps the slots that the walk has read. If they hold the same
   values at a later call, that call has the same path.

   Where a helper has several callers, one slot differs. Its value then leads to a further place,
   which checks the remaining slots. So a call compares each slot once, however many callers there
   are. */
#pragma once

#include "base/hash.h"
#include "interpose/paths/walk.h"
#include "rank/context.h"

enum { MG_PLACES_BUCKET_BITS = 10, MG_PLACES_ROOM_WORDS = 16 * 1024 };

struct mg_place {
    uint64_t key;
    uint64_t hash;               /* mg_place_hash of the call and `site` */
    uint64_t site;               /* 0 if the thread's stack in Python chooses a further place */
    const struct mg_place *next; /* in the bucket */
    struct mg_check checks[];    /* up to one whose slot is null */
};

/* When the room is used up, all places are forgotten. */
struct mg_places {
    const struct mg_place *buckets[1 << MG_PLACES_BUCKET_BITS];
    uint32_t used_words;
    uint32_t loads; /* how many modules had been loaded when the oldest was made */
    uint64_t room[MG_PLACES_ROOM_WORDS];
    struct mg_walker walker;
};

/* The factor is odd, and a constant in a wrapper. */
MG_INLINE uint64_t mg_place_hash(unsigned call, uint64_t word)
{
    return word * ((2 * call + 1) * MG_HASH_MULTIPLIER);
}

/* `shim_site` is 0 unless the call came through a shim. */
MG_INLINE uint64_t mg_place_key(unsigned call, const struct mg_caller *caller, uint64_t shim_site)
{
    uint64_t stack = (uintptr_t)caller->record;

    return mg_place_hash(call, (stack << 32 | stack >> 32) + caller->return_address + shim_site);
}

/* The key of the place that follows from finding this value. */
MG_INLINE uint64_t mg_place_branch(uint64_t key, uint64_t value)
{
    return ((key << 32 | key >> 32) + value) * UINT64_C(0xbf58476d1ce4e5b9);
}

MG_INLINE const struct mg_place *mg_places_look_up(const struct mg_places *places, uint64_t key)
{
    const struct mg_place *place = places->buckets[key >> (64 - MG_PLACES_BUCKET_BITS)];

    while (MG_LIKELY(place) && MG_UNLIKELY(place->key != key))
        place = place->next;
    return place;
}

/* Null if the call's place is new. `key` is then the key that it needs, and `checked` has risen by
   the number of slots that it need not check again. */
MG_INLINE const struct mg_place *mg_places_search(const struct mg_places *places, uint64_t *key,
                                                  size_t *checked)
{
    for (const struct mg_place *place; MG_LIKELY(place = mg_places_look_up(places, *key));) {
        const struct mg_check *check = place->checks;

        for (;; check++) {
            if (!check->slot)
                return place;
            if (MG_UNLIKELY(*check->slot != check->value))
                break;
        }
        *key = mg_place_branch(place->key, *check->slot);
        *checked += (size_t)(check - place->checks) + 1;
    }
    return NULL;
}

/* Call this once, before any thread has places. */
void mg_places_start(void);

/* Makes the places the calling thread's. */
void mg_places_adopt(struct mg_places *places);

/* The path of the call of `frame`, or its `site` if no path can be had. The three arguments before
   it are a struct mg_caller, passed in registers. */
uint64_t mg_places_find_path(struct mg_places *places, const uint64_t *record,
                             uint64_t return_address, uint64_t sp, const struct mg_frame *frame);
