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

/* A communicator's digest is copied to a mark at each multiple of this. */
enum { MG_DIGEST_MARK_STEP = 64 };

/* Hashes a value, differently for each salt. It has only one round, being on the hot path. */
MG_INLINE uint64_t mg_digest_mix(uint64_t salt, uint64_t value)
{
    uint64_t mixed = (salt ^ value) * MG_HASH_MULTIPLIER;

    return mixed ^ (mixed >> 29);
}

/* Sets the terms that depend on the amount of data, once the entry has its `term_flags`. */
MG_INLINE void mg_digest_set_amount(struct mg_cache_entry *cached, uint64_t size, uint64_t type)
{
    const uint64_t salt = MG_HASH_MULTIPLIER;

    cached->terms.size = cached->term_flags & MG_OP_UNSIZED ? 0 : mg_digest_mix(salt, size);
    cached->terms.type = cached->term_flags ? 0 : mg_digest_mix(~salt, type);
}

/* Fills in the rest of a cache entry whose `op` is set. May take the tables' lock. */
void mg_digest_cached(struct mg_cache_entry *cached, struct mg_comm_state *comm,
                      const struct mg_agreement *agreement);

/* Counts the collective of a cache entry and returns its sequence number. `balances` is the
   agreement, or null where its balances are zero. */
uint64_t mg_digest_add(const struct mg_cache_entry *cached, const struct mg_agreement *balances);

/* Gives `op`, which has its call and arguments, the communicator's next sequence number. May take
   the tables' lock. */
void mg_digest_number(struct mg_comm_state *comm, struct mg_op *op,
                      const struct mg_agreement *agreement);

/* What the terms of a collective are multiplied by. It is odd, so that no difference is lost. */
MG_INLINE uint64_t mg_digest_weight(uint64_t seq)
{
    return mg_digest_mix(0, seq) | 1;
}

/* The first half of mg_digest_add. A reader sees the digest as busy until mg_digest_end. */
MG_INLINE uint64_t mg_digest_begin(const struct mg_cache_entry *cached)
{
    struct mg_digest *digest = cached->digest;
    struct mg_site_total *total = cached->site_total;
    uint64_t seq = ++cached->comm->seq, weight = mg_digest_weight(seq);
    uint64_t operation = cached->terms.operation * weight, size = cached->terms.size * weight,
             type = cached->terms.type * weight;

    __atomic_store_n(&digest->seq, MG_DIGEST_BUSY, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    digest->operation += operation;
    digest->size += size;
    digest->type += type;
    if (MG_UNLIKELY(cached->term_flags)) {
        digest->untyped += weight;
        digest->packed += cached->term_flags & MG_OP_UNSIZED ? weight : 0;
    }
    total->count++;
    total->digest += operation + size + type;
    total->last_seq = seq;
    total->last_bytes = cached->op.bytes;
    total->last_root = cached->op.peer;
    total->last_basic_type = cached->op.basic_type;
    return seq;
}

/* Copies the digest to the communicator's marks. */
MG_COLD void mg_digest_mark(struct mg_comm_state *comm);

MG_INLINE void mg_digest_end(const struct mg_comm_state *comm, uint64_t seq)
{
    __atomic_store_n(&comm->published->digest.seq, seq, __ATOMIC_RELEASE);
}

MG_INLINE void mg_digest_mark_if_due(const struct mg_cache_entry *cached, uint64_t seq)
{
    if (MG_UNLIKELY(seq % MG_DIGEST_MARK_STEP == 0))
        mg_digest_mark(cached->comm);
}

void mg_digest_release(struct mg_comm_state *comm);
