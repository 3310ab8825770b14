/* Updates each communicator's digest, the copies of it that are kept at intervals (marks), and the
   totals for each call site. Application thread. */
#include "interpose/objects/digest.h"

#include "calls/collective.h"
#include "interpose/objects/slots.h"

/* Past so many totals, a new path shares the total of its innermost frame. */
enum { LONG_MARK_STEP = 16384, MOST_TOTALS_BY_PATH = MG_RECORD_SITE_TOTALS * 3 / 4 };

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
    cached->term_flags = (uint16_t)agreement->flags;
    mg_digest_set_amount(cached, agreement->size, agreement->type);
}

void mg_digest_mark(struct mg_comm_state *comm)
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
    struct mg_comm_state *comm = cached->comm;
    uint64_t seq = mg_digest_begin(cached);

    if (balances) {
        comm->published->size_balance += balances->size_balance;
        comm->published->type_balance += balances->type_balance;
    }
    mg_digest_end(comm, seq);
    mg_digest_mark_if_due(cached, seq);
    return seq;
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
