/* What an operation says of the amounts in a v or w collective. Part of the stored format. Any
   context.

   Such a call has no one share, so its `signature` and `elements` hold a word by which the members
   can be compared. Its `basic_type` is MG_BASIC_PACKED if they cannot. */
#pragma once

#include "calls/calls.h"
#include "record/op.h"

enum mg_shares {
    MG_SHARES_NONE,
    MG_SHARES_PAIRED, /* the call's part of `size_balance` in struct mg_comm: they sum to 0 */
    MG_SHARES_LISTED, /* a hash of the list of shares: they are equal, and even */
};

/* Set in a listed word if what the rank sends is not its own entry of the list. */
enum { MG_SHARES_OWN_DIFFERS = 1 };

static inline enum mg_shares mg_shares_of(enum mg_mode mode, bool on_intercomm)
{
    if (mode == MG_MODE_GATHERV || mode == MG_MODE_SCATTERV || mode == MG_MODE_ALLTOALLV ||
        mode == MG_MODE_NEIGHBOURS)
        return MG_SHARES_PAIRED;
    if (mode == MG_MODE_ALLGATHERV)
        return on_intercomm ? MG_SHARES_PAIRED : MG_SHARES_LISTED;
    return mode == MG_MODE_REDUCE_SCATTER && !on_intercomm ? MG_SHARES_LISTED : MG_SHARES_NONE;
}

static inline uint64_t mg_shares_word(const struct mg_op *op)
{
    return (uint64_t)op->elements << 32 | op->signature;
}
