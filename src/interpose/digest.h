/* Numbers a communicator's collectives and keeps the sums by which its members are compared.
   Application thread. MPI lets only one thread at a time make collectives on a communicator. */
#ifndef MG_INTERPOSE_DIGEST_H
#define MG_INTERPOSE_DIGEST_H

#include "interpose/comms.h"

/* What the members must agree on in one collective, beyond its call. */
struct mg_agreement {
    uint64_t operation, size, type;
    uint64_t size_balance, type_balance;
    unsigned flags; /* MG_OP_UNTYPED and MG_OP_UNSIZED of any type that it involves */
};

/* Scatters a value over 64 bits, differently for each salt. It is on the hot path, hence one round.
 */
MG_INLINE uint64_t mg_digest_mix(uint64_t salt, uint64_t value)
{
    uint64_t mixed = (salt ^ value) * MG_HASH_MULTIPLIER;

    return mixed ^ (mixed >> 29);
}

/* Completes a plan that has its communicator and operation. Takes the tables' lock. */
void mg_digest_plan(struct mg_plan *plan, const struct mg_agreement *agreement);

void mg_digest_mark(struct mg_comm_state *comm);
void mg_digest_release(struct mg_comm_state *comm);

enum { MG_DIGEST_MARK_STEP = 64 };

/* Tells a reader that the digest, the balances or the tally are in mid-update. */
#define MG_DIGEST_BUSY (UINT64_C(1) << 63)

/* Counts a planned collective and returns its sequence number. `balances` is the agreement, or
   null where its balances are zero. */
MG_INLINE uint64_t mg_digest_add(const struct mg_plan *plan, const struct mg_agreement *balances)
{
    struct mg_comm_state *comm = plan->comm;
    struct mg_tally *tally = plan->tally;
    struct mg_comm *shown = comm->shown;
    uint64_t seq = ++comm->seq, weight = mg_digest_mix(0, seq) | 1;

    __atomic_store_n(&shown->digest.seq, MG_DIGEST_BUSY | (seq - 1), __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    shown->digest.operation += plan->terms.operation * weight;
    shown->digest.size += plan->terms.size * weight;
    shown->digest.type += plan->terms.type * weight;
    if (MG_UNLIKELY(plan->flags)) {
        shown->digest.untyped += weight;
        shown->digest.packed += plan->flags & MG_OP_UNSIZED ? weight : 0;
    }
    if (balances) {
        shown->size_balance += balances->size_balance;
        shown->type_balance += balances->type_balance;
    }
    tally->count++;
    tally->last_seq = seq;
    tally->digest += plan->terms.all * weight;
    tally->last_bytes = plan->op.bytes;
    tally->last_root = plan->op.peer;
    tally->last_basic_type = plan->op.basic_type;
    __atomic_store_n(&shown->digest.seq, seq, __ATOMIC_RELEASE);
    if (MG_UNLIKELY(seq % MG_DIGEST_MARK_STEP == 0))
        mg_digest_mark(comm);
    return seq;
}

/* Gives `op`, which has its call and arguments, the communicator's next sequence number. Takes the
   tables' lock. */
void mg_digest_number(struct mg_comm_state *comm, struct mg_op *op,
                      const struct mg_agreement *agreement);

#endif
