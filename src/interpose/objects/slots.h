/* A private hash index over one of the record's arrays, whose entries belong to communicators and
   are given back together with them. Application thread, under the tables' lock.

   Slots are numbered from 1, so that zeroed memory is an empty index. */
#pragma once

#include "base/hash.h"
#include "interpose/objects/comms.h"
#include "record/layout.h"

enum { MG_SLOTS_MOST = MG_RECORD_CHANNELS, MG_SLOTS_BUCKET_BITS = 12 };

struct mg_slots {
    uint16_t buckets[1 << MG_SLOTS_BUCKET_BITS];
    uint16_t next[MG_SLOTS_MOST + 1];    /* in the bucket, or among the free slots */
    uint16_t sibling[MG_SLOTS_MOST + 1]; /* of the same owner */
    uint16_t bucket[MG_SLOTS_MOST + 1];
    uint16_t first_free;
    uint32_t live, ever_used;
};

static inline unsigned mg_slots_bucket(uint64_t key)
{
    return (unsigned)((key * MG_HASH_MULTIPLIER) >> (64 - MG_SLOTS_BUCKET_BITS));
}

/* Forgets freed communicators until fewer than `limit` slots are live. Returns whether they are. */
static inline bool mg_slots_make_room(const struct mg_slots *slots, uint32_t limit)
{
    while (slots->live >= limit)
        if (!mg_comm_evict_oldest())
            return false;
    return true;
}

/* The caller sees to it that `live` is below the array's length. `owned` heads the owner's list. */
static inline unsigned mg_slots_claim(struct mg_slots *slots, unsigned bucket, uint16_t *owned)
{
    uint16_t slot = slots->first_free;

    if (slot)
        slots->first_free = slots->next[slot];
    else
        slot = (uint16_t)++slots->ever_used;
    slots->live++;
    slots->bucket[slot] = (uint16_t)bucket;
    slots->next[slot] = slots->buckets[bucket];
    slots->buckets[bucket] = slot;
    slots->sibling[slot] = *owned;
    *owned = slot;
    return slot;
}

/* Frees the first slot of an owner's list and returns it; 0 if the list is empty. */
static inline unsigned mg_slots_release(struct mg_slots *slots, uint16_t *owned)
{
    uint16_t slot = *owned;

    if (!slot)
        return 0;
    uint16_t *link = &slots->buckets[slots->bucket[slot]];
    while (*link != slot)
        link = &slots->next[*link];
    *link = slots->next[slot];
    *owned = slots->sibling[slot];
    slots->next[slot] = slots->first_free;
    slots->first_free = slot;
    slots->live--;
    return slot;
}
