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

/* A collective on a fast path. Each call only sets the bit for its sequence number in a mask, and
   the mask is added to the digest later. */
struct mg_deferred {
    struct mg_deferred *next; /* null while the mask is empty; the last points to itself */
    struct mg_comm_state *comm;
    struct mg_template *published;
    struct mg_site_total *site_total;
};

/* Hashes a value, differently for each salt. It has only one round, being on the hot path. */
MG_INLINE uint64_t mg_digest_mix(uint64_t salt, uint64_t value)
{
    uint64_t mixed = (salt ^ value) * MG_HASH_MULTIPLIER;

    return mixed ^ (mixed >> 29);
}

/* Fills in the rest of a cache entry whose `op` is set. Takes the tables' lock. */
void mg_digest_cached(struct mg_cache_entry *cached, struct mg_comm_state *comm,
                      const struct mg_agreement *agreement);

/* Counts the collective of a cache entry and returns its sequence number. `balances` is the
   agreement, or null where its balances are zero. */
uint64_t mg_digest_add(const struct mg_cache_entry *cached, const struct mg_agreement *balances);

/* Gives `op`, which has its call and arguments, the communicator's next sequence number. Takes the
   tables' lock. */
void mg_digest_number(struct mg_comm_state *comm, struct mg_op *op,
                      const struct mg_agreement *agreement);

/* Marks the communicator's next sequence number in the mask, and returns it. Returns 0 for the last
   number of a block, and then the caller must use mg_digest_add. */
MG_INLINE uint64_t mg_digest_defer(struct mg_deferred *deferred)
{
    struct mg_comm_state *comm = deferred->comm;

    if (MG_UNLIKELY(!deferred->next)) {
        deferred->next = comm->deferred ? comm->deferred : deferred;
        comm->deferred = deferred;
    }
    if (MG_UNLIKELY((comm->seq + 1) % MG_SEQ_MASK_IN_BLOCK == 0))
        return 0;
    deferred->published->seq_mask |= UINT64_C(1) << comm->seq % MG_SEQ_MASK_IN_BLOCK;
    return ++comm->seq;
}

/* Adds the deferred collectives to the digest. */
void mg_digest_catch_up(struct mg_comm_state *comm);

void mg_digest_release(struct mg_comm_state *comm);
