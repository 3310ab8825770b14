/* Blame in a cycle that has an unmatched message or a held lock: the culprits are the two ranks
   concerned. Monitor or offline.

   A cycle may hold many such messages, most of them late only because their sender is stuck too. So
   they are ranked by how well they explain the cycle, and only the best count. */
#include "hang_detect/blame/blame.h"

#include "base/units.h"
#include "calls/calls.h"
#include "hang_detect/describe/words.h"
#include "hang_detect/matching/near_miss.h"

#include <inttypes.h>

enum { MOST_LINKS_TOLD = 3, MOST_HOPS_TOLD = 8 };

enum weight {
    WEIGHT_NONE,
    WEIGHT_LINK,      /* the other end waits for a message too */
    WEIGHT_WILDCARD,  /* nobody at all sends it */
    WEIGHT_NEAR_MISS, /* it was sent, with another tag or on another communicator */
    WEIGHT_PASSED,    /* the other end has gone on to a collective */
    WEIGHT_AWAITED,   /* and there it waits for this very rank */
};

struct message {
    struct mg_waiter waiter;
    struct mg_need need;
};

struct suspects {
    struct mg_blame *blame;
    struct mg_nodes cycle;
    enum weight weight;
    size_t count, sends, receives;
    bool sizes_vary;
    const struct mg_rank *common_ends[2]; /* of all the messages so far; or null */
    struct message told[MOST_LINKS_TOLD]; /* the lowest ranks' */
};

enum wait_kind { WAIT_KIND_UNKNOWN, WAIT_KIND_MESSAGE, WAIT_KIND_COLLECTIVE };

static bool is_message(const struct mg_need *need)
{
    return !mg_op_is_collective(need->op->kind) &&
           (need->whom == MG_WHOM_RANK || need->whom == MG_WHOM_ANY_MEMBER);
}

/* Whether any thread of the rank waits for a message or a lock. */
static enum wait_kind wait_kind_of(struct mg_blame *blame, const struct mg_rank *rank)
{
    uint8_t *kind = &blame->wait_kinds[mg_analysis_index(blame->analysis, rank)];

    if (*kind)
        return *kind;
    MG_EACH (thread, rank->threads) {
        if (!mg_analysis_is_waiting(blame->analysis, rank, thread))
            continue;
        mg_needs_list(blame->analysis, rank, thread, &blame->peer_needs);
        MG_EACH (need, blame->peer_needs.all)
            if (is_message(need))
                return *kind = WAIT_KIND_MESSAGE;
    }
    return *kind = WAIT_KIND_COLLECTIVE;
}

static enum weight weigh(struct suspects *suspects, const struct message *message)
{
    struct mg_analysis *analysis = suspects->blame->analysis;
    const struct mg_need *need = &message->need;
    const struct mg_rank *rank = message->waiter.rank;

    if (!is_message(need) ||
        (need->rank && !mg_blame_in_cycle(suspects->blame, suspects->cycle, need->rank)))
        return WEIGHT_NONE;
    if (need->rank && wait_kind_of(suspects->blame, need->rank) == WAIT_KIND_COLLECTIVE)
        return mg_blame_waits_for(suspects->blame, need->rank, rank) ? WEIGHT_AWAITED
                                                                     : WEIGHT_PASSED;
    enum mg_difference difference =
        need->unmatched ? mg_near_miss_find(analysis, rank, need->op, false).difference
                        : MG_DIFFERENCE_NONE;
    if (difference == MG_DIFFERENCE_TAG || difference == MG_DIFFERENCE_COMM)
        return WEIGHT_NEAR_MISS;
    return need->rank ? WEIGHT_LINK : WEIGHT_WILDCARD;
}

static void remember(struct suspects *suspects, const struct message *message)
{
    size_t at = suspects->count < MOST_LINKS_TOLD ? suspects->count : MOST_LINKS_TOLD;

    suspects->sizes_vary |= at && message->need.op->bytes != suspects->told[0].need.op->bytes;
    for (; at > 0 && message->waiter.rank < suspects->told[at - 1].waiter.rank; at--)
        if (at < MOST_LINKS_TOLD)
            suspects->told[at] = suspects->told[at - 1];
    if (at < MOST_LINKS_TOLD)
        suspects->told[at] = *message;
    suspects->count++;
    suspects->sends += mg_op_is_send(message->need.op->kind);
    suspects->receives += message->need.op->kind == MG_OP_RECV;
}

/* Of the message that a wildcard has nearly matched. */
static const struct mg_rank *near_sender(struct mg_analysis *analysis,
                                         const struct message *message)
{
    struct mg_near_miss miss =
        mg_near_miss_find(analysis, message->waiter.rank, message->need.op, false);

    return &analysis->job->ranks.items[miss.sent->sender];
}

static bool has_called_from(const struct mg_rank *rank, uint64_t site)
{
    MG_EACH (thread, rank->threads)
        MG_EACH (op, thread->recent)
            if (op->site == site)
                return true;
    return false;
}

/* Call it before the message is counted. A rank is outvoted only by others that run the same code,
   as a master and its workers do not. */
static void narrow_common_ends(struct suspects *suspects, const struct message *message)
{
    const struct mg_rank *ends[2] = { message->waiter.rank, message->need.rank };
    uint64_t site = message->need.op->site;
    bool are_alike = ends[1] && site && has_called_from(ends[1], site);

    for (int i = 0; i < 2; i++) {
        const struct mg_rank *rank = suspects->count ? suspects->common_ends[i] : ends[i];
        suspects->common_ends[i] = are_alike && (rank == ends[0] || rank == ends[1]) ? rank : NULL;
    }
}

/* The rank that is at one end of all the messages, while two or more are at the other; or null. */
static const struct mg_rank *outlier_of(const struct suspects *suspects)
{
    const struct mg_rank *const *ends = suspects->common_ends;

    if (ends[0] && ends[1])
        return NULL;
    return ends[0] ? ends[0] : ends[1];
}

static void accuse(struct suspects *suspects, const struct message *message)
{
    mg_blame_mark(suspects->blame, message->waiter.rank, MG_PART_CULPRIT);
    if (message->need.rank)
        mg_blame_mark(suspects->blame, message->need.rank, MG_PART_CULPRIT);
    else if (suspects->weight == WEIGHT_NEAR_MISS)
        mg_blame_mark(suspects->blame, near_sender(suspects->blame->analysis, message),
                      MG_PART_CULPRIT);
    if (suspects->weight >= WEIGHT_PASSED)
        narrow_common_ends(suspects, message);
    remember(suspects, message);
}

/* The first pass finds the greatest weight, and the second accuses those that have it. */
static void examine(struct suspects *suspects, bool accusing)
{
    struct mg_need_walk walk = { .cycle = suspects->cycle };

    while (mg_blame_next_need(suspects->blame, &walk)) {
        struct message message = { walk.who, *walk.need };
        enum weight weight = weigh(suspects, &message);
        if (accusing && weight == suspects->weight)
            accuse(suspects, &message);
        else if (weight > suspects->weight)
            suspects->weight = weight;
    }
}

static const char *name_wait(struct mg_analysis *analysis, const struct message *message)
{
    return mg_words(analysis, "rank %" PRId32 " %s for %s", message->waiter.rank->world_rank,
                    message->waiter.thread->activity == MG_ACTIVITY_POLLING ? "polls" : "waits",
                    mg_words_need(analysis, message->waiter.rank, &message->need));
}

static void note_buffering(const struct suspects *suspects)
{
    struct mg_blame *blame = suspects->blame;
    const struct mg_op *send = suspects->told[0].need.op;
    const char *size = mg_units_bytes(&blame->analysis->arena, send->bytes);

    if (suspects->sizes_vary)
        size = mg_words(blame->analysis, "%s on rank %" PRId32, size,
                        suspects->told[0].waiter.rank->world_rank);
    if (send->kind == MG_OP_SSEND)
        mg_blame_note(blame, "%s of %s returns only once the receive has been posted",
                      mg_call_name(send->call), size);
    else if (send->kind == MG_OP_SEND && !(send->flags & MG_OP_PARTITIONED))
        mg_blame_note(blame,
                      "the message has %s: this code works only while MPI buffers the message, as "
                      "it does with small ones",
                      size);
}

static void say_lock(struct mg_blame *blame, const struct message *message)
{
    const struct mg_need *need = &message->need;
    const struct mg_rank *rank = message->waiter.rank;
    struct mg_need bare = { .op = need->op->peer == MG_PEER_ANY ? need->held : need->op };

    mg_blame_say(blame, "rank %" PRId32 " %s a lock that rank %" PRId32 " waits for, and is %s",
                 need->rank->world_rank, mg_words_holding(need->held), rank->world_rank,
                 mg_blame_name_wait(blame, need->rank));
    mg_blame_note(blame, "they compete for %s", mg_words_need(blame->analysis, rank, &bare));
}

/* Says why the other rank will never post the matching call. */
static void note_why_unmatched(struct suspects *suspects, const struct message *message)
{
    const struct mg_need *need = &message->need;

    if (!need->rank || !need->unmatched || need->op->tag < MG_TAG_ANY ||
        need->op->kind > MG_OP_PROBE || suspects->weight < WEIGHT_PASSED)
        return;
    const char *lack = mg_op_is_send(need->op->kind) ? "posted no receive for it" : "not sent it";
    if (mg_analysis_has_finished(need->rank))
        mg_blame_note(suspects->blame, "rank %" PRId32 " has %s, and now never will",
                      need->rank->world_rank, lack);
    else
        mg_blame_note(suspects->blame,
                      "rank %" PRId32 " has %s, and cannot while it waits for rank %" PRId32,
                      need->rank->world_rank, lack, message->waiter.rank->world_rank);
}

static void say_one(struct suspects *suspects)
{
    struct mg_blame *blame = suspects->blame;
    const struct message *message = &suspects->told[0];
    const struct mg_rank *peer = message->need.rank;
    const char *wait = name_wait(blame->analysis, message);

    if (!peer)
        mg_blame_say(blame, "%s, but all that could send one are waiting or done", wait);
    else if (peer == message->waiter.rank)
        mg_blame_say(blame, "%s", wait);
    else if (message->need.held)
        say_lock(blame, message);
    else
        mg_blame_say(blame, "%s, but rank %" PRId32 " is %s", wait, peer->world_rank,
                     mg_blame_name_wait(blame, peer));
    mg_blame_trace_need(blame, message->waiter.rank, &message->need);
    note_why_unmatched(suspects, message);
    if (mg_op_is_send(message->need.op->kind) && !(message->need.op->flags & MG_OP_UNREADY))
        note_buffering(suspects);
    for (size_t i = 1; i < suspects->count && i < MOST_LINKS_TOLD; i++)
        mg_blame_note(blame, "likewise, %s", name_wait(blame->analysis, &suspects->told[i]));
}

/* The next rank on the way round, or failing that the same one. */
static uint32_t next_in_cycle(const struct mg_blame *blame, uint32_t node)
{
    const uint32_t *component = blame->sinks.component;

    for (uint32_t at = node, steps = 0; steps < 2; steps++) {
        struct mg_nodes children = mg_graph_children(&blame->waits->graph, at);
        for (size_t i = children.count; i-- > 0;)
            if (component[children.items[i]] == component[node])
                at = children.items[i];
        if (at < blame->analysis->job->ranks.count)
            return at;
    }
    return node;
}

/* "0 -> 1 -> 2 -> 0" */
static const char *name_cycle(struct mg_blame *blame, const struct mg_rank *first)
{
    const struct mg_rank *ranks = blame->analysis->job->ranks.items;
    const char *text = mg_words(blame->analysis, "%" PRId32, first->world_rank);
    uint32_t path[MOST_HOPS_TOLD] = { mg_analysis_index(blame->analysis, first) };

    for (size_t hops = 1; hops < MOST_HOPS_TOLD; hops++) {
        path[hops] = next_in_cycle(blame, path[hops - 1]);
        text = mg_words(blame->analysis, "%s -> %" PRId32, text, ranks[path[hops]].world_rank);
        for (size_t i = 0; i < hops; i++)
            if (path[i] == path[hops])
                return text;
    }
    return mg_words(blame->analysis, "%s -> ...", text);
}

static void say_ring(struct suspects *suspects)
{
    struct mg_blame *blame = suspects->blame;
    struct mg_rankset members = mg_blame_cycle_ranks(blame, suspects->cycle);
    const char *ranks = mg_words_ranks(blame->analysis, &members);
    bool all_send = suspects->sends == suspects->count;

    if (all_send)
        mg_blame_say(blame, "%s wait in a cycle of sends: each sends before it receives", ranks);
    else if (suspects->receives == suspects->count)
        mg_blame_say(blame, "%s wait in a cycle of receives: none has sent what another waits for",
                     ranks);
    else
        mg_blame_say(blame, "%s wait for each other in a cycle", ranks);
    if (all_send) {
        note_buffering(suspects);
        mg_blame_note(blame, "use MPI_Sendrecv, or post the receive first with MPI_Irecv");
    }
    if (mg_rankset_count(&members) > 2)
        mg_blame_note(blame, "who waits for whom: %s",
                      name_cycle(blame, suspects->told[0].waiter.rank));
    for (size_t i = 0; i < (all_send ? 1 : 2); i++) {
        mg_blame_note(blame, "%s", name_wait(blame->analysis, &suspects->told[i]));
        mg_blame_trace_need(blame, suspects->told[i].waiter.rank, &suspects->told[i].need);
    }
}

bool mg_blame_messages(struct mg_blame *blame, struct mg_nodes cycle)
{
    struct suspects suspects = { .blame = blame, .cycle = cycle };

    if (!blame->wait_kinds)
        blame->wait_kinds =
            MG_NEW(&blame->analysis->arena, uint8_t, blame->analysis->job->ranks.count);
    examine(&suspects, false);
    if (suspects.weight)
        examine(&suspects, true);
    if (!suspects.told[0].waiter.rank)
        return false;
    if (!mg_blame_next_cause(blame))
        return true;
    blame->outlier = outlier_of(&suspects);
    if (suspects.weight == WEIGHT_LINK && suspects.count > 1)
        say_ring(&suspects);
    else
        say_one(&suspects);
    return true;
}
