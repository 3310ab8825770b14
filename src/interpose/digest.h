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

/* For the communicator's next collective. */
MG_INLINE uint64_t mg_digest_salt(const struct mg_comm_state *comm)
{
    return (comm->seq + 1) * MG_HASH_MULTIPLIER;
}

/* For mg_digest_add. The first takes the tables' lock. */
struct mg_tally *mg_digest_find_tally(struct mg_comm_state *comm, const struct mg_op *op);
void mg_digest_mark(struct mg_comm_state *comm);

void mg_digest_release(struct mg_comm_state *comm);

enum { MG_DIGEST_MARK_STEP = 64 };

/* Tells a reader that the digest, the balances or the tally are in mid-update. */
#define MG_DIGEST_BUSY (UINT64_C(1) << 63)

/* Gives `op`, which has its call and arguments, the next sequence number. */
MG_INLINE void mg_digest_add(struct mg_comm_state *comm, struct mg_op *op,
                             const struct mg_agreement *agreement)
{
    struct mg_tally *tally = comm->latest_tally;
    struct mg_digest *digest = &comm->shown->digest;
    uint64_t salt = mg_digest_salt(comm), seq = ++comm->seq;
    uint64_t operation = mg_digest_mix(salt, agreement->operation << 16 | op->call | 1);
    uint64_t size = mg_digest_mix(salt, agreement->size),
             type = mg_digest_mix(~salt, agreement->type);

    if (MG_UNLIKELY(!tally || tally->site != op->site || tally->call != op->call ||
                    tally->reduction != op->reduction))
        tally = mg_digest_find_tally(comm, op);
    op->comm_id = comm->id;
    op->seq = seq;

    __atomic_store_n(&digest->seq, MG_DIGEST_BUSY | (seq - 1), __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    if (MG_UNLIKELY(agreement->flags)) {
        digest->untyped += operation;
        type = 0;
        if (agreement->flags & MG_OP_UNSIZED) {
            digest->packed += operation;
            size = 0;
        }
    }
    digest->operation += operation;
    digest->size += size;
    digest->type += type;
    if (agreement->size_balance | agreement->type_balance) {
        comm->shown->size_balance += agreement->size_balance;
        comm->shown->type_balance += agreement->type_balance;
    }
    tally->count++;
    tally->last_seq = seq;
    tally->digest += operation + size + type;
    tally->last_bytes = op->bytes;
    tally->last_root = op->peer;
    tally->last_basic_type = op->basic_type;
    __atomic_store_n(&digest->seq, seq, __ATOMIC_RELEASE);
    if (MG_UNLIKELY(seq % MG_DIGEST_MARK_STEP == 0))
        mg_digest_mark(comm);
}

#endif
