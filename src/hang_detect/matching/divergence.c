/* Finds the collectives in which two ranks' arguments differ: in their recent calls, and in their
   site totals, which reach further back. Monitor or offline. */
#include "hang_detect/matching/divergence.h"

#include "calls/collective.h"
#include "calls/predefined.h"

static bool is_on(const struct mg_op *op, uint64_t comm_id)
{
    return op->comm_id == comm_id && mg_op_is_collective(op->kind);
}

struct mg_op mg_divergence_call_of(const struct mg_site_total *total, uint64_t seq)
{
    return (struct mg_op){ .site = total->site,
                           .comm_id = total->comm_id,
                           .seq = seq,
                           .bytes = total->last_bytes,
                           .peer = total->last_root,
                           .call = total->call,
                           .kind = MG_OP_COLL_LOOSE,
                           .reduction = total->reduction,
                           .basic_type = total->last_basic_type };
}

/* The other rank's site total for the same line. */
static const struct mg_site_total *twin_of(const struct mg_site_total *total,
                                           const struct mg_rank *other)
{
    MG_EACH (twin, other->site_totals)
        if (twin->comm_id == total->comm_id && twin->site == total->site &&
            twin->call == total->call && twin->reduction == total->reduction)
            return twin;
    return NULL;
}

/* Its site total for the same line, or for the other branch of an "if (rank == root)". */
static const struct mg_site_total *partner_of(const struct mg_site_total *total,
                                              const struct mg_rank *other)
{
    const struct mg_site_total *twin = twin_of(total, other);

    if (twin)
        return twin;
    MG_EACH (partner, other->site_totals)
        if (partner->comm_id == total->comm_id && partner->first_seq == total->first_seq &&
            mg_collectives_match(partner->call, total->call) &&
            partner->reduction == total->reduction)
            return partner;
    return NULL;
}

/* Keeps the pair if it is earlier than the best so far. */
static void consider(struct mg_op calls[2], enum mg_aspect *best, const struct mg_op *a,
                     const struct mg_op *b, enum mg_aspect aspect)
{
    if (!aspect || (*best && calls[0].seq <= a->seq))
        return;
    calls[0] = *a;
    calls[1] = *b;
    *best = aspect;
}

/* The other rank's site total that holds its call number `seq`, where that is clear: by its
   numbers, its path, or as no call of this kind then had the reduction of `like`. */
static const struct mg_site_total *site_total_at(const struct mg_rank *rank,
                                                 const struct mg_site_total *like, uint64_t seq)
{
    const struct mg_site_total *same_path = NULL, *same_call = NULL;
    bool has_partner = false;

    MG_EACH (total, rank->site_totals) {
        if (total->comm_id != like->comm_id || seq < total->first_seq || seq > total->last_seq)
            continue;
        if (seq == total->first_seq || seq == total->last_seq)
            return total;
        if (total->site == like->site)
            same_path = total;
        if (total->call == like->call) {
            same_call = total;
            has_partner |= total->reduction == like->reduction;
        }
    }
    return same_path || has_partner ? same_path : same_call;
}

/* Looks for a line and reduction that only one rank has used. Its first call is the one that
   differs. */
static void name_by_first_call(const struct mg_job_comm *comm, const struct mg_rank *ranks[2],
                               int side, struct mg_op calls[2], enum mg_aspect *best)
{
    MG_EACH (total, ranks[side]->site_totals) {
        if (total->comm_id != comm->sample->id || partner_of(total, ranks[!side]))
            continue;
        const struct mg_site_total *other = site_total_at(ranks[!side], total, total->first_seq);
        if (!other)
            continue;
        struct mg_op pair[2];
        pair[side] = mg_divergence_call_of(total, total->first_seq);
        pair[!side] = mg_divergence_call_of(other, total->first_seq);
        pair[0].peer = pair[1].peer = MG_PEER_NONE;
        pair[0].flags = pair[1].flags = MG_OP_UNSIZED;
        consider(calls, best, &pair[0], &pair[1], mg_disagreement_between(comm, pair, pair + 1));
    }
}

/* Looks for a line that both ranks have used equally often, but with different digests. Its last
   call may show the difference. */
static void name_by_last_call(const struct mg_job_comm *comm, const struct mg_rank *ranks[2],
                              struct mg_op calls[2], enum mg_aspect *best)
{
    MG_EACH (total, ranks[0]->site_totals) {
        const struct mg_site_total *other =
            total->comm_id == comm->sample->id ? partner_of(total, ranks[1]) : NULL;
        if (!other || other->last_seq != total->last_seq || other->count != total->count ||
            other->digest == total->digest)
            continue;
        struct mg_op pair[2] = { mg_divergence_call_of(total, total->last_seq),
                                 mg_divergence_call_of(other, total->last_seq) };
        for (int side = 0; side < 2; side++) {
            pair[side].signature = pair[side].basic_type;
            if (pair[side].basic_type <= MG_BASIC_PACKED)
                pair[side].flags =
                    pair[side].basic_type == MG_BASIC_PACKED ? MG_OP_UNSIZED : MG_OP_UNTYPED;
        }
        consider(calls, best, &pair[0], &pair[1], mg_disagreement_between(comm, pair, pair + 1));
        if (!*best && (!calls[0].kind || pair[0].seq < calls[0].seq)) {
            calls[0] = pair[0];
            calls[1] = pair[1];
        }
    }
}

enum mg_aspect mg_divergence_name(const struct mg_job_comm *comm, const struct mg_rank *ranks[2],
                                  struct mg_op calls[2])
{
    uint64_t comm_id = comm->sample->id;
    enum mg_aspect best = MG_ASPECT_NONE;

    calls[0] = calls[1] = (struct mg_op){ 0 };
    MG_EACH (thread, ranks[0]->threads) {
        MG_EACH (op, thread->recent) {
            const struct mg_op *other =
                is_on(op, comm_id) ? mg_disagreement_call_at(ranks[1], comm_id, op->seq) : NULL;
            if (other)
                consider(calls, &best, op, other, mg_disagreement_between(comm, op, other));
        }
    }
    name_by_first_call(comm, ranks, 0, calls, &best);
    name_by_first_call(comm, ranks, 1, calls, &best);
    name_by_last_call(comm, ranks, calls, &best);
    return best;
}
