/* Works out what the members of a collective must agree on, and whether this rank has to wait for
   others. Application thread.

   Where the amounts differ from rank to rank, each message of the collective goes into two sums,
   the balances. Its sender adds it and its receiver subtracts it, so the sums over all members are
   0 if they agree. */
#include "calls/predefined.h"
#include "interpose/errors/errors.h"
#include "interpose/handlers/collectives.h"
#include "interpose/objects/members.h"
#include "record/shares.h"

static const struct mg_amount irregular = { .flags = MG_OP_UNSIZED };

struct work {
    const struct mg_pattern *given;
    int32_t me, size; /* the second is of the remote group, if there is one */
    bool inter;
    struct mg_collective_share part;
};

/* For a collective in which every rank has the same share. With no data, MPI need not wait. */
static struct mg_collective_share uniform(enum mg_op_kind kind, struct mg_amount share)
{
    return (struct mg_collective_share){
        share.bytes ? kind : MG_OP_COLL_LOOSE,
        share,
        { .size = share.bytes, .type = share.signature, .flags = share.flags }
    };
}

/* The w forms have a type for each peer, and the v forms a count. */
static struct mg_amount measure_at(const struct work *work, const void *counts,
                                   const MPI_Datatype *types, MPI_Datatype type, int32_t peer)
{
    MPI_Count count = mg_arguments_count_at(work->given->call, counts, peer);

    return count > 0 ? mg_type_measure(count, types ? types[peer] : type) : (struct mg_amount){ 0 };
}

static struct mg_amount sent_to(const struct work *work, int32_t peer)
{
    const struct mg_pattern *given = work->given;

    return given->sendcounts
               ? measure_at(work, given->sendcounts, given->sendtypes, given->sendtype, peer)
               : mg_type_measure(given->sendcount, given->sendtype);
}

static struct mg_amount expected_from(const struct work *work, int32_t peer)
{
    const struct mg_pattern *given = work->given;
    MPI_Datatype type = given->mode == MG_MODE_REDUCE_SCATTER ? given->datatype : given->recvtype;

    return given->recvcounts ? measure_at(work, given->recvcounts, given->recvtypes, type, peer)
                             : mg_type_measure(given->recvcount, type);
}

static void balance(struct work *work, bool sends, int32_t peer, struct mg_amount amount)
{
    struct mg_agreement *agreement = &work->part.agreement;
    uint64_t weight = sends ? mg_pair_weight(work->me, peer) : -mg_pair_weight(peer, work->me);

    agreement->flags |= amount.flags;
    agreement->size_balance += weight * amount.bytes;
    agreement->type_balance += weight * amount.signature;
}

/* What the rank sends to itself must fit what it expects from itself, unless it stays in place. */
static void balance_own(struct work *work, const void *buffer)
{
    if (buffer != MPI_IN_PLACE && !work->inter) {
        balance(work, true, work->me, sent_to(work, work->me));
        balance(work, false, work->me, expected_from(work, work->me));
    }
}

/* Returns whether there is data for every other rank. */
static bool balance_others(struct work *work, bool sends, bool in_place)
{
    bool all_have_data = true;

    for (int32_t peer = 0; peer < work->size; peer++) {
        if (peer == work->me && !work->inter)
            continue;
        struct mg_amount amount =
            sends && !in_place ? sent_to(work, peer) : expected_from(work, peer);

        balance(work, sends, peer, amount);
        all_have_data &= amount.bytes > 0;
    }
    return all_have_data;
}

/* Gather, scatter, allgather and all-to-all: one share, given on the side that is significant. */
static void regular(struct work *work)
{
    const struct mg_pattern *given = work->given;
    bool gathers = given->mode == MG_MODE_GATHER, scatters = given->mode == MG_MODE_SCATTER;
    bool central = given->mode == MG_MODE_ALLGATHER || given->root == work->me;
    struct mg_amount share = central == scatters ? sent_to(work, 0) : expected_from(work, 0);

    work->part = uniform(gathers    ? MG_OP_COLL_TO_ROOT
                         : scatters ? MG_OP_COLL_FROM_ROOT
                                    : MG_OP_COLL_ALL,
                         share);
    if (central)
        balance_own(work, scatters ? given->recvbuf : given->sendbuf);
}

static void check_width(const struct work *work, const void *counts)
{
    if (mg_context.frame && mg_context.frame->from_fortran && !(work->given->call & MG_FORM_LARGE))
        mg_errors_check_width(mg_context.frame, counts, work->size);
}

/* Gatherv and scatterv. */
static void rooted(struct work *work)
{
    const struct mg_pattern *given = work->given;
    bool gathers = given->mode == MG_MODE_GATHERV;

    if (given->root == MPI_PROC_NULL)
        return;
    if (given->root != (work->inter ? MPI_ROOT : work->me)) {
        struct mg_amount amount = gathers ? sent_to(work, 0) : expected_from(work, 0);

        balance(work, gathers, given->root, amount);
        if (!gathers && amount.bytes > 0)
            work->part.kind = MG_OP_COLL_FROM_ROOT;
        return;
    }
    check_width(work, gathers ? given->recvcounts : given->sendcounts);
    balance_own(work, gathers ? given->sendbuf : given->recvbuf);
    if (balance_others(work, !gathers, false) && gathers)
        work->part.kind = MG_OP_COLL_TO_ROOT;
}

/* Allgatherv and reduce-scatter: every rank passes the same list of shares. */
static void listed(struct work *work)
{
    struct mg_agreement *agreement = &work->part.agreement;
    bool gathers = work->given->mode == MG_MODE_ALLGATHERV, needs_all = true;

    check_width(work, work->given->recvcounts);
    for (int32_t peer = 0; peer < work->size; peer++) {
        struct mg_amount amount = expected_from(work, peer);

        agreement->size = mg_digest_mix(agreement->size + 1, amount.bytes);
        agreement->type = mg_digest_mix(agreement->type + 1, amount.signature);
        agreement->flags |= amount.flags;
        if (gathers != (peer == work->me))
            needs_all &= amount.bytes > 0;
    }
    if (gathers)
        balance_own(work, work->given->sendbuf);
    if (needs_all)
        work->part.kind = MG_OP_COLL_ALL;
}

/* Alltoallv and alltoallw, and allgatherv between two groups. */
static void pairwise(struct work *work)
{
    const void *sendbuf = work->given->sendbuf;

    check_width(work, work->given->recvcounts);
    balance_own(work, sendbuf);
    balance_others(work, true, sendbuf == MPI_IN_PLACE);
    if (balance_others(work, false, false))
        work->part.kind = MG_OP_COLL_ALL;
}

/* See record/shares.h. */
static void publish_word(struct work *work, uint64_t word)
{
    work->part.share.signature = (uint32_t)word;
    work->part.share.elements = (uint32_t)(word >> 32);
    work->part.share.basic_type = work->part.agreement.flags & MG_OP_UNSIZED ? MG_BASIC_PACKED : 0;
}

static void vary(struct work *work, enum mg_shares shares)
{
    const struct mg_agreement *agreement = &work->part.agreement;
    enum mg_mode mode = work->given->mode;

    if (shares == MG_SHARES_LISTED)
        listed(work);
    else if (mode == MG_MODE_GATHERV || mode == MG_MODE_SCATTERV)
        rooted(work);
    else
        pairwise(work);

    uint64_t word = agreement->size_balance;
    if (shares == MG_SHARES_LISTED)
        word = agreement->size << 1 | (word ? MG_SHARES_OWN_DIFFERS : 0);
    publish_word(work, word);
}

/* The two groups may pass different amounts, so the digest has only the call. */
static enum mg_op_kind between_groups(const struct work *work)
{
    const struct mg_pattern *given = work->given;
    enum mg_mode mode = given->mode;
    enum mg_op_kind kind = MG_OP_COLL_LOOSE;

    if (mode == MG_MODE_ALLREDUCE || mode == MG_MODE_ALLGATHER)
        kind = MG_OP_COLL_ALL;
    else if ((mode == MG_MODE_BCAST || mode == MG_MODE_SCATTER) && given->root >= 0)
        kind = MG_OP_COLL_FROM_ROOT;
    else if ((mode == MG_MODE_REDUCE || mode == MG_MODE_GATHER) && given->root == MPI_ROOT)
        kind = MG_OP_COLL_TO_ROOT;
    else
        return kind;
    bool one_count = mode == MG_MODE_ALLREDUCE || mode == MG_MODE_BCAST || mode == MG_MODE_REDUCE;
    struct mg_amount expected =
        one_count ? mg_type_measure(given->count, given->datatype) : expected_from(work, 0);

    return expected.bytes ? kind : MG_OP_COLL_LOOSE;
}

/* The counts go by the neighbours' places in the topology, which are kept from the first call. */
static void balance_neighbours(struct work *work, struct mg_comm_state *comm)
{
    struct mg_neighbours *them = &comm->neighbours;

    if (!them->sources && !mg_members_find_neighbours(work->given->comm, them))
        work->part.agreement.flags |= MG_OP_UNSIZED;
    for (int i = 0; i < them->destination_count; i++)
        if (them->destinations[i] >= 0)
            balance(work, true, them->destinations[i], sent_to(work, i));
    for (int i = 0; i < them->source_count; i++)
        if (them->sources[i] >= 0)
            balance(work, false, them->sources[i], expected_from(work, i));
    publish_word(work, work->part.agreement.size_balance);
    work->part.agreement = (struct mg_agreement){ 0 };
}

static void among_neighbours(struct work *work, struct mg_comm_state *comm)
{
    unsigned family = mg_call_family(work->given->call);

    if (!comm->knows_neighbours)
        comm->published->neighbours = mg_members_neighbours(work->given->comm);
    comm->knows_neighbours = true;
    work->part.kind = MG_OP_COLL_NEIGHBOURS;
    if (family != MG_CALL_Neighbor_allgather && family != MG_CALL_Neighbor_alltoall)
        balance_neighbours(work, comm);
}

struct mg_collective_share mg_collective_part(struct mg_comm_state *comm,
                                              const struct mg_pattern *given)
{
    struct work work = { given,
                         comm->comm_rank,
                         mg_comm_peers(comm),
                         comm->remote_size != 0,
                         { MG_OP_COLL_LOOSE, irregular, { 0 } } };
    enum mg_shares shares =
        given->mode == MG_MODE_NEIGHBOURS ? MG_SHARES_NONE : mg_shares_of(given->mode, work.inter);

    if (shares)
        vary(&work, shares);
    if (work.inter && given->mode != MG_MODE_BARRIER)
        return (struct mg_collective_share){ .kind = between_groups(&work),
                                             .share = work.part.share };
    if (shares)
        return work.part;
    switch (given->mode) {
    case MG_MODE_BARRIER:
        return (struct mg_collective_share){ .kind = MG_OP_COLL_ALL };
    case MG_MODE_ALLREDUCE:
        return uniform(MG_OP_COLL_ALL, mg_type_measure(given->count, given->datatype));
    case MG_MODE_BCAST:
        return uniform(MG_OP_COLL_FROM_ROOT, mg_type_measure(given->count, given->datatype));
    case MG_MODE_REDUCE:
        return uniform(MG_OP_COLL_TO_ROOT, mg_type_measure(given->count, given->datatype));
    case MG_MODE_SCAN:
        return uniform(MG_OP_COLL_LOOSE, mg_type_measure(given->count, given->datatype));
    case MG_MODE_NEIGHBOURS:
        among_neighbours(&work, comm);
        break;
    default:
        regular(&work);
    }
    return work.part;
}
