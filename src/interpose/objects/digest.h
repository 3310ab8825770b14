/* Numbers a communicator's collectives and keeps the sums by which its members are compared.
   Application thread. MPI lets only one thread at a time make collectives on a communicator. */
#pragma once

#include "interpose/objects/comms.h"

/* What the members must agree on in one collective, beyond its call. */
struct mg_agreement {
    uint64_t operation, size, type;
    uint64_t size_balance, type_balance;
    unsigned flags; /* MG_OP_UNTYPED and MG_OP_UNSIZED of any type that it involves */
};

/* Sets what depends on the amount of data, once the entry has its `op` and `term_flags`. */
MG_INLINE void mg_digest_set_amount(struct mg_cache_entry *cached, uint64_t size, uint64_t type)
{
    const uint64_t salt = MG_HASH_MULTIPLIER;

    cached->deferral = NULL;
    cached->repeats = 0;
    cached->latest.bytes = cached->op.bytes;
    cached->terms.size = cached->term_flags & MG_OP_UNSIZED ? 0 : mg_digest_mix(salt, size);
    cached->terms.type = cached->term_flags ? 0 : mg_digest_mix(~salt, type);
}

/* Fills in the rest of a cache entry whose `op` is set. May take the tables' lock. */
void mg_digest_cached(struct mg_cache_entry *cached, struct mg_comm_state *comm,
                      const struct mg_agreement *agreement);

/* Counts the collective of a cache entry and returns its sequence number. `balances` is the
   agreement, or null where its balances are zero. */
uint64_t mg_digest_add(const struct mg_cache_entry *cached, const struct mg_agreement *balances);

/* The same for a fast wrapper. A call that keeps repeating is given a deferral. */
uint64_t mg_digest_add_repeat(struct mg_cache_entry *cached);

/* Counts the collective in its deferral and returns its sequence number. Returns 0, with nothing
   changed, if it has none or a mark is due. */
MG_INLINE uint64_t mg_digest_defer(const struct mg_cache_entry *cached)
{
    struct mg_deferral *deferral = cached->deferral;
    uint64_t seq = cached->comm->seq + 1;

    if (MG_UNLIKELY(!deferral) || MG_UNLIKELY(deferral->holder != (uintptr_t)cached) ||
        MG_UNLIKELY(seq % MG_DIGEST_MARK_STEP == 0))
        return 0;
    cached->comm->seq = seq;
    deferral->mask[seq % MG_DIGEST_MARK_STEP / 64] |= UINT64_C(1) << seq % 64;
    __atomic_store_n(&cached->digest->seq, seq, __ATOMIC_RELEASE);
    return seq;
}

/* Gives `op`, which has its call and arguments, the communicator's next sequence number. May take
   the tables' lock. */
void mg_digest_number(struct mg_comm_state *comm, struct mg_op *op,
                      const struct mg_agreement *agreement);

/* Takes back the communicator's latest collective, which had these balances. */
void mg_digest_take_back(const struct mg_cache_entry *cached, uint64_t size_balance,
                         uint64_t type_balance);

void mg_digest_release(struct mg_comm_state *comm);
