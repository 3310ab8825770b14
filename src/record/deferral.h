/* Collectives that are not yet in their communicator's digest, or in their site total. Any context.

   A collective that keeps repeating sets one bit in a mask, in place of updating all the sums. The
   rank adds the masks to the sums at each mark, and a reader adds them to its copies. */
#pragma once

#include "base/compiler.h"
#include "record/comm.h"

enum {
    MG_DIGEST_MARK_STEP = 256, /* a digest is copied to a mark at each multiple of this */
    MG_DEFERRALS = 8,          /* for each communicator that has any */
};

/* What a collective adds to its communicator's digest, apart from its weight. */
struct mg_terms {
    uint64_t operation;
    uint64_t size; /* 0 if the call counts as `packed` */
    uint64_t type; /* 0 if it counts as `untyped` */
};

/* The last fields of struct mg_site_total, which are written with one store. */
struct mg_site_latest {
    uint64_t bytes;
    int32_t root;
    uint16_t call;
    uint8_t reduction, basic_type;
};

_Static_assert(__builtin_offsetof(struct mg_site_total, last_bytes) ==
                   sizeof(struct mg_site_total) - sizeof(struct mg_site_latest),
               "they end a site total");

/* Equal collectives since the communicator's latest mark. */
struct mg_deferral {
    uint64_t holder; /* tells the rank which of its cache entries may use it */

    /* Bit n stands for the nth collective after the mark. It is set before `seq` rises. */
    uint64_t mask[MG_DIGEST_MARK_STEP / 64];
    struct mg_terms terms;
    struct mg_site_latest latest;
    uint64_t site_total; /* an index */
};

/* Hashes a value, differently for each salt. It has only one round, being on the hot path. */
MG_INLINE uint64_t mg_digest_mix(uint64_t salt, uint64_t value)
{
    uint64_t mixed = (salt ^ value) * MG_HASH_MULTIPLIER;

    return mixed ^ (mixed >> 29);
}

/* What the terms of a collective are multiplied by. It doubles from one call to the next, 31 times,
   so that one product gives the weight of 32 bits of a mask. At least 33 bits of a term are kept.
 */
MG_INLINE uint64_t mg_digest_weight(uint64_t seq)
{
    return (mg_digest_mix(0, seq / 32) | 1) << seq % 32;
}

MG_INLINE void mg_digest_add_terms(struct mg_digest *digest, struct mg_terms terms, uint64_t weight)
{
    digest->operation += terms.operation * weight;
    digest->size += terms.size * weight;
    digest->type += terms.type * weight;
    if (MG_UNLIKELY(!terms.type)) {
        digest->untyped += weight;
        digest->packed += terms.size ? 0 : weight;
    }
}

/* A site total's `digest` grows by this, times the weight. */
MG_INLINE uint64_t mg_terms_sum(struct mg_terms terms)
{
    return terms.operation + terms.size + terms.type;
}

/* The collectives of one deferral, taken together. */
struct mg_deferred {
    uint64_t weight, count, last_seq;
};

/* `seq` is the communicator's. A later bit belongs to a call that is just being counted. */
static inline struct mg_deferred mg_deferral_sum(const struct mg_deferral *deferral, uint64_t seq)
{
    struct mg_deferred sum = { 0 };
    uint64_t first = seq - seq % MG_DIGEST_MARK_STEP;

    for (unsigned i = 0; i <= seq % MG_DIGEST_MARK_STEP / 64; i++, first += 64) {
        uint64_t bits = deferral->mask[i] & UINT64_MAX >> (seq - first < 64 ? 63 - seq % 64 : 0);

        if (!bits)
            continue;
        sum.weight += (uint32_t)bits * mg_digest_weight(first);
        sum.weight += (bits >> 32) * mg_digest_weight(first + 32);
        sum.count += (uint64_t)__builtin_popcountll(bits);
        sum.last_seq = first + 63 - (uint64_t)__builtin_clzll(bits);
    }
    return sum;
}

static inline void mg_deferral_add_to_total(const struct mg_deferral *deferral,
                                            struct mg_deferred sum, struct mg_site_total *total)
{
    total->count += sum.count;
    total->digest += mg_terms_sum(deferral->terms) * sum.weight;
    if (sum.last_seq > total->last_seq) {
        total->last_seq = sum.last_seq;
        __builtin_memcpy(&total->last_bytes, &deferral->latest, sizeof deferral->latest);
    }
}
