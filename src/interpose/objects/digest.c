/* Updates each communicator's digest, the copies of it that are kept at intervals (marks), and the
   totals for each call site. Application thread. */
#include "interpose/objects/digest.h"

#include "calls/collective.h"
#include "interpose/objects/slots.h"

#include <string.h>

/* Past so many totals, a new path shares the total of its innermost frame. */
enum { LONG_MARK_STEP = 16384, MOST_TOTALS_BY_PATH = MG_RECORD_SITE_TOTALS * 3 / 4 };

/* A collective is given a deferral when it has repeated so often without one. */
enum { REPEATS_TO_DEFER = 16 };

_Static_assert((int)MG_RECORD_SITE_TOTALS <= (int)MG_SLOTS_MOST,
               "the index must cover the site totals");

static struct mg_slots slots;

static unsigned bucket_of(const struct mg_comm_state *comm, const struct mg_op *op, uint64_t site)
{
    return mg_slots_bucket(comm->id + site + ((uint64_t)op->reduction << 48));
}

static struct mg_site_total *search(const struct mg_comm_state *comm, const struct mg_op *op,
                                    uint64_t site)
{
    for (unsigned slot = slots.buckets[bucket_of(comm, op, site)]; slot; slot = slots.next[slot]) {
        struct mg_site_total *site_total = &mg_record->site_totals[slot - 1];

        if (site_total->comm_id == comm->id && site_total->site == site &&
            site_total->call == op->call && site_total->reduction == op->reduction)
            return site_total;
    }
    return NULL;
}

static struct mg_site_total *find_or_add(struct mg_comm_state *comm, const struct mg_op *op)
{
    uint64_t site = op->site;
    struct mg_site_total *site_total = search(comm, op, site);

    if (!site_total && !comm->hidden && !mg_slots_make_room(&slots, MOST_TOTALS_BY_PATH)) {
        site = mg_site_address(&mg_record->paths, site);
        site_total = search(comm, op, site);
    }
    if (site_total)
        return site_total;
    if (comm->hidden)
        return &comm->unshown_total;
    if (!mg_slots_make_room(&slots, MG_RECORD_SITE_TOTALS)) {
        mg_record_add_gap(MG_GAP_SITE_TOTALS);
        return &comm->unshown_total;
    }
    unsigned slot = mg_slots_claim(&slots, bucket_of(comm, op, site), &comm->site_totals);

    site_total = &mg_record->site_totals[slot - 1];
    *site_total = (struct mg_site_total){
        .site = site, .first_seq = comm->seq + 1, .call = op->call, .reduction = op->reduction
    };
    __atomic_store_n(&site_total->comm_id, comm->id, __ATOMIC_RELEASE);
    mg_record->mpi.site_totals_used = slots.ever_used;
    return site_total;
}

static struct mg_site_total *lookup(struct mg_comm_state *comm, const struct mg_op *op)
{
    struct mg_memo *memo = mg_memo_find(MG_MEMO_SITE_TOTAL, comm->id, op->site,
                                        (uint64_t)op->call << 8 | op->reduction);

    if (memo && memo->found)
        return memo->found;
    MG_TABLES_LOCKED;
    return mg_memo_keep(memo, find_or_add(comm, op));
}

void mg_digest_cached(struct mg_cache_entry *cached, struct mg_comm_state *comm,
                      const struct mg_agreement *agreement)
{
    cached->site_total = lookup(comm, &cached->op);
    cached->comm = comm;
    cached->digest = &comm->published->digest;
    cached->op.comm_id = comm->id;
    cached->step = mg_step_of(&cached->op);
    cached->terms.operation =
        mg_digest_mix(0, agreement->operation << 16 | mg_collective_key(cached->op.call));
    cached->latest = (struct mg_site_latest){ 0, cached->op.peer, cached->op.call,
                                              cached->op.reduction, cached->op.basic_type };
    cached->term_flags = (uint16_t)agreement->flags;
    mg_digest_set_amount(cached, agreement->size, agreement->type);
}

static void mark(struct mg_comm_state *comm)
{
    struct mg_digest unnumbered = comm->published->digest;

    unnumbered.seq = 0;
    for (int level = 0; level < (comm->seq % LONG_MARK_STEP == 0 ? 2 : 1); level++) {
        struct mg_digest *copy = &comm->published->marks[level];

        __atomic_store_n(&copy->seq, 0, __ATOMIC_RELAXED);
        __atomic_thread_fence(__ATOMIC_RELEASE);
        *copy = unnumbered;
        __atomic_store_n(&copy->seq, comm->seq, __ATOMIC_RELEASE);
    }
}

/* The digest must be busy, and get another `seq` afterwards, so that a reader notices. */
static void settle(const struct mg_comm_state *comm, struct mg_deferral *deferral)
{
    struct mg_deferred sum = mg_deferral_sum(deferral, comm->seq);

    if (!sum.count)
        return;
    mg_digest_add_terms(&comm->published->digest, deferral->terms, sum.weight);
    mg_deferral_add_to_total(deferral, sum,
                             &mg_record->site_totals[deferral->site_total % MG_RECORD_SITE_TOTALS]);
    memset(deferral->mask, 0, sizeof deferral->mask);
}

MG_INLINE void settle_all(const struct mg_comm_state *comm)
{
    for (size_t i = 0; comm->deferrals && i < MG_DEFERRALS && i < comm->deferrals_given; i++)
        settle(comm, &comm->deferrals[i]);
}

MG_INLINE void begin_update(const struct mg_cache_entry *cached)
{
    __atomic_store_n(&cached->digest->seq, MG_DIGEST_BUSY, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
}

MG_INLINE uint64_t add_and_publish(const struct mg_cache_entry *cached)
{
    struct mg_site_total *total = cached->site_total;
    uint64_t seq = ++cached->comm->seq, weight = mg_digest_weight(seq);

    mg_digest_add_terms(cached->digest, cached->terms, weight);
    total->count++;
    total->digest += mg_terms_sum(cached->terms) * weight;
    total->last_seq = seq;
    memcpy(&total->last_bytes, &cached->latest, sizeof cached->latest);
    __atomic_store_n(&cached->digest->seq, seq, __ATOMIC_RELEASE);
    return seq;
}

static MG_NOINLINE uint64_t add_and_mark(const struct mg_cache_entry *cached)
{
    settle_all(cached->comm);
    uint64_t seq = add_and_publish(cached);

    mark(cached->comm);
    return seq;
}

MG_INLINE uint64_t end_update(const struct mg_cache_entry *cached)
{
    return MG_UNLIKELY((cached->comm->seq + 1) % MG_DIGEST_MARK_STEP == 0)
               ? add_and_mark(cached)
               : add_and_publish(cached);
}

/* The deferrals are given out in turn. A collective that loses its own will soon get another. */
static MG_COLD uint64_t add_and_give_deferral(struct mg_cache_entry *cached)
{
    struct mg_comm_state *comm = cached->comm;

    cached->repeats = 0;
    if (comm->deferrals && cached->site_total != &comm->unshown_total) {
        cached->deferral = &comm->deferrals[comm->deferrals_given++ % MG_DEFERRALS];
        settle(comm, cached->deferral);
        *cached->deferral = (struct mg_deferral){
            .holder = (uintptr_t)cached,
            .terms = cached->terms,
            .latest = cached->latest,
            .site_total = (uint64_t)(cached->site_total - mg_record->site_totals),
        };
    }
    return end_update(cached);
}

MG_HOT uint64_t mg_digest_add(const struct mg_cache_entry *cached,
                              const struct mg_agreement *balances)
{
    begin_update(cached);
    if (balances) {
        cached->comm->published->size_balance += balances->size_balance;
        cached->comm->published->type_balance += balances->type_balance;
    }
    return end_update(cached);
}

MG_HOT uint64_t mg_digest_add_repeat(struct mg_cache_entry *cached)
{
    begin_update(cached);
    return MG_UNLIKELY(++cached->repeats == REPEATS_TO_DEFER) ? add_and_give_deferral(cached)
                                                              : end_update(cached);
}

void mg_digest_take_back(const struct mg_cache_entry *cached, uint64_t size_balance,
                         uint64_t type_balance)
{
    struct mg_comm_state *comm = cached->comm;
    struct mg_comm *published = comm->published;
    uint64_t seq = comm->seq, weight = -mg_digest_weight(seq);

    begin_update(cached);
    settle_all(comm);
    mg_digest_add_terms(cached->digest, cached->terms, weight);
    published->size_balance -= size_balance;
    published->type_balance -= type_balance;
    cached->site_total->digest += mg_terms_sum(cached->terms) * weight;
    if (--cached->site_total->count == 0) {
        /* The line's next call gets a new total, with the right first number. */
        cached->site_total->comm_id = 0;
        mg_cache_outdate();
    }
    for (size_t i = 0; i < MG_COMM_MARKS; i++)
        if (published->marks[i].seq == seq)
            published->marks[i].seq = 0;
    __atomic_store_n(&cached->digest->seq, --comm->seq, __ATOMIC_RELEASE);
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
    if (comm->deferrals_given)
        memset(comm->deferrals, 0, MG_DEFERRALS * sizeof *comm->deferrals);
}
