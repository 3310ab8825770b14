/* Adds collectives to a communicator's digest and to the total of their site. Any context.

   A collective adds its terms times a weight that depends on its sequence number. Within a block
   of 32 numbers, each weight is twice the last. So a mask of the sequence numbers at which one
   call was made is the sum of their weights, apart from a common factor, and all of them can be
   added at once. That leaves 33 bits of a term to show a disagreement. */
#pragma once

#include "base/compiler.h"
#include "record/comm.h"
#include "record/op.h"

/* Bit n of a mask stands for the sequence number n + 1 past a multiple of this. */
enum { MG_SEQ_MASK_IN_BLOCK = 64 };

/* Tells a reader that the digest, the balances or a site total are in mid-update. */
#define MG_DIGEST_BUSY (UINT64_C(1) << 63)

struct mg_terms {
    uint64_t operation, size, type;
    uint64_t flags; /* MG_OP_UNTYPED and MG_OP_UNSIZED of any type that the collective involves */
};

/* Some collectives on one communicator. */
struct mg_seq_set {
    uint64_t weight, count, last_seq;
};

static inline uint64_t mg_seq_mask_factor(uint64_t index)
{
    uint64_t mixed = (index / 32 + 1) * MG_HASH_MULTIPLIER;

    return (mixed ^ mixed >> 29) | 1;
}

static inline struct mg_seq_set mg_seq_mask_single(uint64_t seq)
{
    return (struct mg_seq_set){ mg_seq_mask_factor(seq - 1) << (seq - 1) % 32, 1, seq };
}

/* Those of a mask that is not 0, in the block of the collective that follows `seq`. */
static inline struct mg_seq_set mg_seq_mask_after(uint64_t seq, uint64_t mask)
{
    uint64_t start = seq - seq % MG_SEQ_MASK_IN_BLOCK;

    return (struct mg_seq_set){ (uint32_t)mask * mg_seq_mask_factor(start) +
                                    (mask >> 32) * mg_seq_mask_factor(start + 32),
                                (uint64_t)__builtin_popcountll(mask),
                                start + 64 - (uint64_t)__builtin_clzll(mask) };
}

/* Leaves the digest's `seq` to the caller. */
MG_INLINE void mg_seq_mask_add(struct mg_digest *digest, struct mg_site_total *total,
                               const struct mg_op *op, const struct mg_terms *terms,
                               struct mg_seq_set seq_mask)
{
    digest->operation += terms->operation * seq_mask.weight;
    digest->size += terms->size * seq_mask.weight;
    digest->type += terms->type * seq_mask.weight;
    if (terms->flags) {
        digest->untyped += seq_mask.weight;
        digest->packed += terms->flags & MG_OP_UNSIZED ? seq_mask.weight : 0;
    }
    total->count += seq_mask.count;
    total->digest += (terms->operation + terms->size + terms->type) * seq_mask.weight;
    if (seq_mask.last_seq < total->last_seq)
        return;
    total->last_seq = seq_mask.last_seq;
    total->last_bytes = op->bytes;
    total->last_root = op->peer;
    total->last_basic_type = op->basic_type;
}
