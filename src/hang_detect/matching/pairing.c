/* Finds a collective whose members' arguments do not fit together. Monitor or offline. */
#include "hang_detect/matching/pairing.h"

#include "base/units.h"
#include "calls/predefined.h"
#include "hang_detect/describe/words.h"
#include "hang_detect/matching/imbalance.h"
#include "record/shares.h"

#include <inttypes.h>

enum { MOST_CANDIDATES = 8 };

/* One collective, as each holder of its communicator made it. */
struct collective {
    struct mg_analysis *analysis;
    struct mg_job_comm *comm;
    const struct mg_op **ops;
    struct mg_misfit *misfit;
};

static const struct mg_rank *rank_of(const struct collective *collective, size_t index)
{
    return collective->comm->holders.items[index].rank;
}

static void blame(const struct collective *collective, int32_t world_rank)
{
    mg_rankset_add(&collective->analysis->arena, &collective->misfit->culprits, world_rank);
}

static const char *name_call(const struct collective *collective)
{
    return mg_words_collective(collective->analysis, rank_of(collective, 0), collective->ops[0]);
}

static const char *name_culprits(const struct collective *collective, const char *one,
                                 const char *many)
{
    const struct mg_rankset *culprits = &collective->misfit->culprits;

    return mg_words(collective->analysis, "%s %s", mg_words_ranks(collective->analysis, culprits),
                    mg_phrase_agree(culprits, one, many));
}

static bool is_rooted(const struct mg_op *op)
{
    enum mg_flow flow = mg_call_traits(op->call)->flow;

    return flow == MG_FLOW_FROM_ROOT || flow == MG_FLOW_TO_ROOT;
}

static void say_imbalance(const struct collective *collective, uint64_t sum)
{
    struct mg_analysis *analysis = collective->analysis;
    struct mg_misfit *misfit = collective->misfit;
    const struct mg_comm_group *group = &collective->comm->groups[0];
    bool inter = mg_comms_is_inter(collective->comm);
    struct mg_imbalance pair = { -1, -1, 0 };
    bool placed = !inter && mg_imbalance_find(sum, group->size, &pair);
    int32_t from = mg_comms_world_rank(group, pair.from_comm_rank),
            to = mg_comms_world_rank(group, pair.to_comm_rank);

    if (placed && from >= 0 && to >= 0) {
        blame(collective, from);
        blame(collective, to);
        misfit->summary = mg_words(
            analysis, "rank %" PRId32 " sends %s %s than %s expects in %s", from,
            mg_units_bytes(&analysis->arena, (uint64_t)imaxabs(pair.excess)),
            pair.excess < 0 ? "less" : "more",
            from == to ? "it" : mg_words(analysis, "rank %" PRId32, to), name_call(collective));
        return;
    }

    /* Every pair has the root at one end. */
    for (size_t i = 0; is_rooted(collective->ops[0]) && i < collective->comm->holders.count; i++)
        if (collective->ops[i]->peer ==
            (inter ? MG_PEER_ROOT : collective->comm->holders.items[i].comm->comm_rank))
            blame(collective, rank_of(collective, i)->world_rank);
    if (misfit->culprits.spans.count) {
        misfit->summary =
            mg_words(analysis, "%s counts to %s that differ from the other ranks' own",
                     name_culprits(collective, "passes", "pass"), name_call(collective));
        return;
    }
    misfit->summary =
        mg_words(analysis, "ranks send other amounts than their receivers expect in %s",
                 name_call(collective));
    misfit->note = MG_IMBALANCE_UNPLACED;
}

static bool check_pairs(const struct collective *collective)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < collective->comm->holders.count; i++)
        sum += mg_shares_word(collective->ops[i]);
    if (sum)
        say_imbalance(collective, sum);
    return sum;
}

static uint64_t list_of(const struct collective *collective, size_t index)
{
    return mg_shares_word(collective->ops[index]) & ~(uint64_t)MG_SHARES_OWN_DIFFERS;
}

static bool check_lists(const struct collective *collective)
{
    struct mg_misfit *misfit = collective->misfit;
    size_t count = collective->comm->holders.count, lead = 0, votes = 0;
    uint64_t usual = 0;

    /* Boyer and Moore's vote: if any list has a majority, it is the one that is left. */
    for (size_t i = 0; i < count; i++) {
        usual = lead ? usual : list_of(collective, i);
        lead = list_of(collective, i) == usual ? lead + 1 : lead - 1;
    }
    for (size_t i = 0; i < count; i++)
        votes += list_of(collective, i) == usual;
    for (size_t i = 0; i < count; i++)
        if (votes == count ? mg_shares_word(collective->ops[i]) & MG_SHARES_OWN_DIFFERS
                           : 2 * votes <= count || list_of(collective, i) != usual)
            blame(collective, rank_of(collective, i)->world_rank);
    if (!misfit->culprits.spans.count)
        return false;
    const char *what = votes == count       ? "a sendcount that is not its own entry of recvcounts"
                       : 2 * votes <= count ? "different recvcounts"
                                            : "other recvcounts than the rest";
    misfit->summary =
        mg_words(collective->analysis, "%s %s to %s", name_culprits(collective, "passes", "pass"),
                 what, name_call(collective));
    misfit->note = 2 * votes <= count ? MG_PHRASE_NO_MAJORITY : NULL;
    return true;
}

/* The world rank that a member of an intercommunicator takes for the root, or -1. */
static int32_t claimed_root(const struct collective *collective, size_t index)
{
    const struct mg_rank *rank = rank_of(collective, index);
    int32_t peer = collective->ops[index]->peer;

    return peer == MG_PEER_ROOT ? rank->world_rank
                                : mg_comms_world_rank(mg_comms_peers(collective->comm, rank), peer);
}

/* The members whose argument is wrong if `root` is the root. */
static struct mg_rankset dissenters(const struct collective *collective, const struct mg_rank *root)
{
    const struct mg_comm_group *receivers = mg_comms_peers(collective->comm, root);
    struct mg_rankset wrong = { 0 };

    for (size_t i = 0; i < collective->comm->holders.count; i++) {
        const struct mg_rank *rank = rank_of(collective, i);
        bool idles = rank != root && mg_comms_peers(collective->comm, rank) == receivers;
        if (idles ? collective->ops[i]->peer != MG_PEER_NONE
                  : claimed_root(collective, i) != root->world_rank)
            mg_rankset_add(&collective->analysis->arena, &wrong, rank->world_rank);
    }
    return wrong;
}

/* Blames those who disagree with the likeliest root, or in a tie with any of the likeliest. */
static bool check_roots(const struct collective *collective)
{
    struct mg_analysis *analysis = collective->analysis;
    struct mg_misfit *misfit = collective->misfit;
    struct mg_rankset tried = { 0 };
    size_t fewest = SIZE_MAX;

    for (size_t i = 0; i < collective->comm->holders.count && fewest; i++) {
        if (!mg_comms_peers(collective->comm, rank_of(collective, i)))
            return false;
        const struct mg_rank *root = mg_analysis_rank(analysis, claimed_root(collective, i));
        if (!root || mg_rankset_has(&tried, root->world_rank) ||
            mg_rankset_count(&tried) == MOST_CANDIDATES)
            continue;
        mg_rankset_add(&analysis->arena, &tried, root->world_rank);
        struct mg_rankset wrong = dissenters(collective, root);
        if (mg_rankset_count(&wrong) < fewest)
            misfit->culprits = (struct mg_rankset){ 0 };
        if (mg_rankset_count(&wrong) <= fewest) {
            fewest = mg_rankset_count(&wrong);
            mg_rankset_add_all(&analysis->arena, &misfit->culprits, &wrong);
        }
    }
    if (!misfit->culprits.spans.count)
        return false;
    misfit->summary = mg_words(analysis, "%s a root to %s that does not fit the other ranks'",
                               name_culprits(collective, "passes", "pass"), name_call(collective));
    misfit->note = "on an intercommunicator the root passes MPI_ROOT, the rest of its group "
                   "MPI_PROC_NULL, and the other group the root's rank within its group";
    return true;
}

static bool check(struct collective *collective, const struct mg_op *model)
{
    const struct mg_job_comm *comm = collective->comm;
    enum mg_shares shares =
        mg_shares_of(mg_call_traits(model->call)->mode, mg_comms_is_inter(comm));
    bool has_roots = mg_comms_is_inter(comm) && is_rooted(model);

    if (!mg_call_traits(model->call)->flow || (!shares && !has_roots))
        return false;
    if (!collective->ops)
        collective->ops =
            MG_NEW(&collective->analysis->arena, const struct mg_op *, comm->holders.count);
    for (size_t i = 0; i < comm->holders.count; i++) {
        const struct mg_op *op =
            mg_disagreement_call_at(rank_of(collective, i), model->comm_id, model->seq);
        if (!op || !mg_call_matches(op->call, model->call))
            return false;
        if (op->basic_type == MG_BASIC_PACKED)
            shares = MG_SHARES_NONE;
        collective->ops[i] = op;
    }
    *collective->misfit = (struct mg_misfit){ .seq = model->seq };
    return (has_roots && check_roots(collective)) ||
           (shares == MG_SHARES_PAIRED && check_pairs(collective)) ||
           (shares == MG_SHARES_LISTED && check_lists(collective));
}

bool mg_pairing_find(struct mg_analysis *analysis, struct mg_job_comm *comm,
                     struct mg_misfit *misfit)
{
    struct collective collective = { analysis, comm, .misfit = misfit };
    const struct mg_comm_holder *last = comm->holders.items;

    if (comm->sample->kind > MG_COMM_INTER ||
        (int64_t)comm->holders.count != (int64_t)comm->groups[0].size + comm->groups[1].size)
        return false;
    MG_EACH (holder, comm->holders) {
        if (!mg_analysis_is_counted(holder->rank) || !mg_analysis_is_settled(holder->rank))
            return false;
        last = holder->comm->digest.seq < last->comm->digest.seq ? holder : last;
    }
    uint64_t seq = last->comm->digest.seq;
    for (uint64_t back = seq < MG_RECORD_RING ? seq : MG_RECORD_RING; back > 0; back--) {
        const struct mg_op *model =
            mg_disagreement_call_at(last->rank, comm->sample->id, seq + 1 - back);
        if (model && check(&collective, model))
            return true;
    }
    return false;
}
