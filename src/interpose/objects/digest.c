/* Updates each communicator's digest, the copies of it that are kept at intervals (marks), and the
   totals for each call site. Application thread. */
#include "interpose/objects/digest.h"

#include "calls/collective.h"
#include "interpose/objects/slots.h"

enum { LONG_MARK_STEP = 16384 };

_Static_assert((int)MG_RECORD_SITE_TOTALS <= (int)MG_SLOTS_MOST,
               "the index must cover the site totals");

static struct mg_slots slots;

static struct mg_site_total *find_or_add(struct mg_comm_state *comm, const struct mg_op *op)
{
    static struct mg_site_total nowhere;
    unsigned bucket = mg_slots_bucket(comm->id + op->site + ((uint64_t)op->reduction << 48));

    for (unsigned slot = slots.buckets[bucket]; slot; slot = slots.next[slot]) {
        struct mg_site_total *site_total = &mg_record->site_totals[slot - 1];

        if (site_total->comm_id == comm->id && site_total->site == op->site &&
            site_total->call == op->call && site_total->reduction == op->reduction)
            return site_total;
    }
    if (comm->hidden)
        return &nowhere;
    while (slots.live == MG_RECORD_SITE_TOTALS) {
        if (!mg_comm_evict_oldest()) {
            if (!(mg_record->mpi.gaps & MG_GAP_SITE_TOTALS))
                mg_record_add_gap(MG_GAP_SITE_TOTALS);
            return &nowhere;
        }
    }
    struct mg_site_total *site_total =
        &mg_record->site_totals[mg_slots_claim(&slots, bucket, &comm->site_totals) - 1];

    *site_total = (struct mg_site_total){
        .site = op->site, .first_seq = comm->seq + 1, .call = op->call, .reduction = op->reduction
    };
    __atomic_store_n(&site_total->comm_id, comm->id, __ATOMIC_RELEASE);
    mg_record->mpi.site_totals_used = slots.ever_used;
    return site_total;
}

void mg_digest_cached(struct mg_cache_entry *cached, struct mg_comm_state *comm,
                      const struct mg_agreement *agreement)
{
    const uint64_t salt = MG_HASH_MULTIPLIER;
    bool locked = mg_tables_lock();

    cached->site_total = find_or_add(comm, &cached->op);
    mg_tables_unlock(locked);
    cached->route.comm = comm;
    cached->op.comm_id = comm->id;
    cached->terms = (struct mg_terms){
        .operation =
            mg_digest_mix(0, agreement->operation << 16 | mg_collective_key(cached->op.call)),
        .size = agreement->flags & MG_OP_UNSIZED ? 0 : mg_digest_mix(salt, agreement->size),
        .type = agreement->flags ? 0 : mg_digest_mix(~salt, agreement->type),
        .flags = agreement->flags,
    };
}

static MG_NOINLINE void add_deferred(struct mg_comm_state *comm)
{
    for (struct mg_deferred *deferred = comm->deferred; deferred->next;) {
        struct mg_deferred *next = deferred->next;
        struct mg_template *published = deferred->published;

        if (published->seq_mask)
            mg_seq_mask_add(&comm->published->digest, deferred->site_total, &published->op,
                            &published->terms, mg_seq_mask_after(comm->seq, published->seq_mask));
        published->seq_mask = 0;
        deferred->next = NULL;
        deferred = next;
    }
    comm->deferred = NULL;
}

/* Deferred collectives are added first, since they came earlier. */
MG_INLINE void begin_update(struct mg_comm_state *comm)
{
    __atomic_store_n(&comm->published->digest.seq, MG_DIGEST_BUSY, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    if (comm->deferred)
        add_deferred(comm);
}

static void end_update(const struct mg_comm_state *comm)
{
    __atomic_store_n(&comm->published->digest.seq, comm->seq, __ATOMIC_RELEASE);
}

void mg_digest_catch_up(struct mg_comm_state *comm)
{
    if (!comm->deferred)
        return;
    begin_update(comm);
    end_update(comm);
}

static void mark(struct mg_comm_state *comm)
{
    struct mg_digest unnumbered = comm->published->digest;

    unnumbered.seq = 0;
    for (int level = 0; level < (comm->seq % LONG_MARK_STEP == 0 ? 2 : 1); level++) {
        struct mg_digest *mark = &comm->published->marks[level];

        __atomic_store_n(&mark->seq, 0, __ATOMIC_RELAXED);
        __atomic_thread_fence(__ATOMIC_RELEASE);
        *mark = unnumbered;
        __atomic_store_n(&mark->seq, comm->seq, __ATOMIC_RELEASE);
    }
}

uint64_t mg_digest_add(const struct mg_cache_entry *cached, const struct mg_agreement *balances)
{
    struct mg_comm_state *comm = cached->route.comm;
    struct mg_comm *published = comm->published;

    begin_update(comm);
    mg_seq_mask_add(&published->digest, cached->site_total, &cached->op, &cached->terms,
                    mg_seq_mask_single(++comm->seq));
    if (balances) {
        published->size_balance += balances->size_balance;
        published->type_balance += balances->type_balance;
    }
    end_update(comm);
    if (comm->seq % MG_SEQ_MASK_IN_BLOCK == 0)
        mark(comm);
    return comm->seq;
}

void mg_digest_number(struct mg_comm_state *comm, struct mg_op *op,
                      const struct mg_agreement *agreement)
{
    struct mg_cache_entry cached;

    cached.op = *op;
    mg_digest_cached(&cached, comm, agreement);
    op->comm_id = comm->id;
    op->seq = mg_digest_add(&cached, agreement);
}

void mg_digest_release(struct mg_comm_state *comm)
{
    for (unsigned slot; (slot = mg_slots_release(&slots, &comm->site_totals));)
        mg_record->site_totals[slot - 1].comm_id = 0;
}
