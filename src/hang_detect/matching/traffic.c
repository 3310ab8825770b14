/* Matches each rank's outstanding messages with its pending receives, in the order of posting.
   Monitor or offline.

   Proofs of deadlock rely on MG_UNMATCHED. So an operation gets it only if it has no partner in any
   possible order of arrival. */
#include "hang_detect/matching/traffic.h"

#include "hang_detect/matching/backlog.h"
#include "hang_detect/matching/comms.h"

#include <stdlib.h>

struct mg_traffic {
    struct mg_backlogs backlogs;

    /* An enum mg_match for each request and then each thread of a rank, from its `first_match`.
     */
    uint8_t *matches;
    size_t *first_match;
};

/* The pending wildcard receives that have one pattern. */
struct wildcard {
    const struct mg_op *op;
    uint32_t count;
};

struct matcher {
    struct mg_analysis *analysis;
    struct mg_arena arena;
    MG_LIST(const struct mg_request *) receives;
    MG_LIST(struct wildcard) wildcards;
    uint32_t *surely_taken; /* for each backlog: by receives with no wildcard before them */

    /* Of the current rank: */
    uint32_t receiver;
    bool ordered;   /* the order of its receives is known */
    int32_t waiter; /* the thread that waits for all receives so far, or -1 */
};

static bool is_wildcard(const struct mg_op *op)
{
    return op->peer == MG_PEER_ANY || op->tag == MG_TAG_ANY;
}

static unsigned sent_kind(const struct mg_op *op)
{
    return op->flags & MG_OP_PARTITIONED ? MG_CHANNEL_PARTITIONED_SENT : MG_CHANNEL_SENT;
}

bool mg_traffic_accepts(const struct mg_op *receive, const struct mg_backlog *backlog)
{
    const struct mg_channel *sent = backlog->channel;

    return (receive->peer == MG_PEER_ANY || receive->peer == backlog->source) &&
           receive->comm_id == sent->comm_id && sent_kind(receive) == sent->kind &&
           (receive->tag == MG_TAG_ANY || receive->tag == sent->tag || sent->tag == MG_TAG_OTHERS);
}

const struct mg_op *mg_traffic_blocking_receive(const struct mg_thread *thread)
{
    if (!mg_analysis_blocks_on_call(thread))
        return NULL;
    if (thread->call.kind == MG_OP_RECV || thread->call.kind == MG_OP_PROBE)
        return &thread->call;
    return thread->second.kind == MG_OP_RECV ? &thread->second : NULL;
}

/* A probe leaves the message, and a cancelled or completed receive may have no further claim. */
static bool surely_consumes(const struct mg_op *op)
{
    return op->kind == MG_OP_RECV && !(op->flags & (MG_OP_CANCELLING | MG_OP_COMPLETE));
}

static bool has_earlier_wildcard(const struct matcher *matcher, const struct mg_backlog *backlog)
{
    MG_EACH (wildcard, matcher->wildcards)
        if (mg_traffic_accepts(wildcard->op, backlog))
            return true;
    return false;
}

/* The backlog of the operation's tag from `source`, or else the pool that may hold that tag. */
static struct mg_backlog *find_backlog(const struct mg_backlogs *backlogs, uint32_t receiver,
                                       const struct mg_op *op, int32_t source)
{
    struct mg_channel_key key = { op->comm_id, source, op->tag, sent_kind(op) };
    struct mg_backlog *backlog = mg_backlog_find(backlogs, receiver, key);

    key.tag = MG_TAG_OTHERS;
    return backlog ? backlog : mg_backlog_find(backlogs, receiver, key);
}

static enum mg_match match_named(struct matcher *matcher, const struct mg_op *op)
{
    const struct mg_backlogs *backlogs = &matcher->analysis->traffic->backlogs;
    struct mg_backlog *backlog = find_backlog(backlogs, matcher->receiver, op, op->peer);

    if (!backlog)
        return MG_UNMATCHED;
    if (backlog->channel->tag == MG_TAG_OTHERS) {
        backlog->contested++;
        return MG_MAYBE_MATCHED;
    }

    /* Partitioned operations pair up in the order of their creation, not of their starts. */
    bool ordered = matcher->ordered && !(op->flags & MG_OP_PARTITIONED);
    if (backlog->claimed >= backlog->count)
        return ordered ? MG_UNMATCHED : MG_MAYBE_MATCHED;
    bool after_wildcard = has_earlier_wildcard(matcher, backlog);
    if (surely_consumes(op)) {
        backlog->claimed++;
        matcher->surely_taken[backlog - backlogs->items] += !after_wildcard;
    } else if (op->kind == MG_OP_RECV) {
        backlog->contested++;
    }
    return after_wildcard ? MG_MAYBE_MATCHED : MG_MATCHED;
}

static struct wildcard *wildcard_like(struct matcher *matcher, const struct mg_op *op)
{
    MG_EACH (wildcard, matcher->wildcards)
        if (wildcard->op->comm_id == op->comm_id && wildcard->op->peer == op->peer &&
            wildcard->op->tag == op->tag && surely_consumes(wildcard->op) && surely_consumes(op))
            return wildcard;
    struct wildcard *wildcard = MG_PUSH(&matcher->arena, matcher->wildcards);
    wildcard->op = op;
    return wildcard;
}

static enum mg_match match_wildcard(struct matcher *matcher, const struct mg_op *op)
{
    const struct mg_backlogs *backlogs = &matcher->analysis->traffic->backlogs;
    struct wildcard *wildcard = wildcard_like(matcher, op);
    uint64_t before = wildcard->count, most = 0, least = 0;
    bool vague = false;

    for (uint32_t i = backlogs->first[matcher->receiver];
         i < backlogs->first[matcher->receiver + 1] && least <= before; i++) {
        const struct mg_backlog *backlog = &backlogs->items[i];
        if (!mg_traffic_accepts(op, backlog))
            continue;
        vague |= backlog->channel->tag == MG_TAG_OTHERS;
        most += backlog->count - (matcher->ordered ? matcher->surely_taken[i] : 0);
        least += backlog->count - backlog->claimed;
    }
    wildcard->count += op->kind == MG_OP_RECV;
    if (least > before)
        return vague || matcher->wildcards.count > 1 ? MG_MAYBE_MATCHED : MG_MATCHED;
    if (!matcher->ordered)
        return most ? MG_MAYBE_MATCHED : MG_UNMATCHED;

    /* There are fewer messages than receives. Which receive goes without is unknown, but a thread
       that waits for them all needs one more message that this one would accept. */
    return most <= before || matcher->waiter >= 0 ? MG_UNMATCHED : MG_MAYBE_MATCHED;
}

static uint8_t match_receive(struct matcher *matcher, const struct mg_op *op)
{
    return (uint8_t)(is_wildcard(op) ? match_wildcard(matcher, op) : match_named(matcher, op));
}

static int by_posting(const void *a, const void *b)
{
    const struct mg_request *const *x = a, *const *y = b;
    return ((*x)->posted > (*y)->posted) - ((*x)->posted < (*y)->posted);
}

static int32_t waiter_for_all(const struct mg_rank *rank, const struct mg_request *request)
{
    if (request->awaited_by < 0 || (size_t)request->awaited_by >= rank->threads.count)
        return -1;
    const struct mg_thread *thread = &rank->threads.items[request->awaited_by];
    return thread->call.kind == MG_OP_WAIT_ALL ? request->awaited_by : -1;
}

static void match_for_requests(struct matcher *matcher, const struct mg_rank *rank,
                               uint8_t *matches)
{
    bool in_order = true;

    matcher->receives.count = 0;
    MG_EACH (request, rank->requests) {
        in_order &= request == rank->requests.items || request[-1].posted <= request->posted;
        if (request->op.kind == MG_OP_RECV)
            *MG_PUSH(&matcher->arena, matcher->receives) = request;
    }
    if (!matcher->receives.count)
        return;
    if (!in_order)
        qsort(matcher->receives.items, matcher->receives.count, sizeof(void *), by_posting);
    matcher->waiter = waiter_for_all(rank, matcher->receives.items[0]);
    MG_EACH (request, matcher->receives) {
        if ((*request)->awaited_by != matcher->waiter)
            matcher->waiter = -1;
        matches[*request - rank->requests.items] = match_receive(matcher, &(*request)->op);
    }
}

static void match_for_rank(struct matcher *matcher, const struct mg_rank *rank)
{
    struct mg_traffic *traffic = matcher->analysis->traffic;
    uint32_t receiver = mg_analysis_index(matcher->analysis, rank);
    uint8_t *matches = traffic->matches + traffic->first_match[receiver];

    matcher->receiver = receiver;
    matcher->ordered = !mg_analysis_is_concurrent(rank) || mg_analysis_mpi_threads(rank) <= 1;
    matcher->wildcards.count = 0;
    match_for_requests(matcher, rank, matches);
    matcher->waiter = -1;
    for (size_t i = 0; i < rank->threads.count; i++) {
        const struct mg_op *op = mg_traffic_blocking_receive(&rank->threads.items[i]);
        if (op)
            matches[rank->requests.count + i] = match_receive(matcher, op);
    }

    const uint32_t *first = traffic->backlogs.first + receiver;
    MG_EACH (wildcard, matcher->wildcards)
        for (uint32_t i = first[0]; i < first[1]; i++)
            if (mg_traffic_accepts(wildcard->op, &traffic->backlogs.items[i]))
                traffic->backlogs.items[i].contested += wildcard->count;
}

static const struct mg_traffic *traffic_of(struct mg_analysis *analysis)
{
    if (analysis->traffic)
        return analysis->traffic;
    struct mg_traffic *traffic = analysis->traffic = MG_NEW(&analysis->arena, struct mg_traffic, 1);
    size_t ranks = analysis->job->ranks.count, matches = 0;

    mg_backlog_collect(analysis, &traffic->backlogs);
    traffic->first_match = MG_NEW(&analysis->arena, size_t, ranks);
    MG_EACH (rank, analysis->job->ranks) {
        traffic->first_match[mg_analysis_index(analysis, rank)] = matches;
        matches += rank->requests.count + rank->threads.count;
    }
    traffic->matches = MG_NEW(&analysis->arena, uint8_t, matches);

    struct matcher matcher = { .analysis = analysis };
    matcher.surely_taken = MG_NEW(&matcher.arena, uint32_t, traffic->backlogs.first[ranks]);
    for (size_t i = 0; i < ranks; i++)
        if (traffic->backlogs.first[i] < traffic->backlogs.first[i + 1])
            match_for_rank(&matcher, &analysis->job->ranks.items[i]);
    mg_arena_free(&matcher.arena);
    return traffic;
}

struct mg_inbox mg_traffic_inbox(struct mg_analysis *analysis, const struct mg_rank *rank)
{
    const struct mg_backlogs *backlogs = &traffic_of(analysis)->backlogs;

    if (!rank)
        return (struct mg_inbox){ backlogs->items, backlogs->first[analysis->job->ranks.count] };
    const uint32_t *first = backlogs->first + mg_analysis_index(analysis, rank);
    return (struct mg_inbox){ backlogs->items + first[0], first[1] - first[0] };
}

const struct mg_backlog *mg_traffic_candidate(struct mg_analysis *analysis,
                                              const struct mg_rank *rank, const struct mg_op *op)
{
    if (!is_wildcard(op)) {
        struct mg_channel_key key = { op->comm_id, op->peer, op->tag, sent_kind(op) };
        return mg_backlog_find(&traffic_of(analysis)->backlogs, mg_analysis_index(analysis, rank),
                               key);
    }
    struct mg_inbox inbox = mg_traffic_inbox(analysis, rank);
    MG_EACH (backlog, inbox)
        if (mg_traffic_accepts(op, backlog))
            return backlog;
    return NULL;
}

static size_t match_slot(const struct mg_rank *rank, const struct mg_op *op)
{
    for (size_t i = 0; i < rank->threads.count; i++)
        if (op == &rank->threads.items[i].call || op == &rank->threads.items[i].second)
            return rank->requests.count + i;
    return (size_t)((const struct mg_request *)op - rank->requests.items);
}

static bool senders_are_counted(struct mg_analysis *analysis, const struct mg_rank *rank,
                                const struct mg_op *op)
{
    if (op->peer == MG_PEER_ANY)
        return !(mg_comms_find(analysis, rank, op->comm_id)->flags & MG_COMM_UNCOUNTED);
    int32_t sender = mg_comms_peer_world_rank(analysis, rank, op->comm_id, op->peer);
    return mg_backlog_is_counted(analysis, mg_analysis_rank(analysis, sender), op->comm_id);
}

enum mg_match mg_traffic_match_receive(struct mg_analysis *analysis, const struct mg_rank *rank,
                                       const struct mg_op *op)
{
    const struct mg_traffic *traffic = traffic_of(analysis);

    if (!mg_backlog_is_counted(analysis, rank, op->comm_id) ||
        !senders_are_counted(analysis, rank, op))
        return MG_MAYBE_MATCHED;
    size_t first = traffic->first_match[mg_analysis_index(analysis, rank)];
    return (enum mg_match)traffic->matches[first + match_slot(rank, op)];
}

static const struct mg_rank *receiver_of(struct mg_analysis *analysis, const struct mg_rank *rank,
                                         const struct mg_op *op)
{
    return mg_analysis_rank(analysis,
                            mg_comms_peer_world_rank(analysis, rank, op->comm_id, op->peer));
}

const struct mg_backlog *mg_traffic_backlog_of(struct mg_analysis *analysis,
                                               const struct mg_rank *rank, const struct mg_op *op)
{
    const struct mg_backlogs *backlogs = &traffic_of(analysis)->backlogs;
    const struct mg_comm *own = mg_rank_comm(rank, op->comm_id);
    const struct mg_rank *receiver = receiver_of(analysis, rank, op);

    return own && receiver
               ? find_backlog(backlogs, mg_analysis_index(analysis, receiver), op, own->comm_rank)
               : NULL;
}

enum mg_match mg_traffic_match_send(struct mg_analysis *analysis, const struct mg_rank *rank,
                                    const struct mg_op *op)
{
    const struct mg_rank *receiver = receiver_of(analysis, rank, op);

    if (!op->seq || !mg_backlog_is_counted(analysis, rank, op->comm_id) ||
        !mg_backlog_is_counted(analysis, receiver, op->comm_id))
        return MG_MAYBE_MATCHED;
    const struct mg_backlog *backlog = mg_traffic_backlog_of(analysis, rank, op);
    if (!backlog)
        return MG_MATCHED;
    if (backlog->channel->tag == MG_TAG_OTHERS)
        return MG_MAYBE_MATCHED;

    /* The newest messages are the ones left over. */
    uint64_t newer = backlog->channel->count - op->seq;
    if (newer >= backlog->count - backlog->claimed)
        return MG_MATCHED;
    if (newer >= mg_traffic_unwanted(backlog) || (receiver->gaps & MG_GAP_REQUESTS))
        return MG_MAYBE_MATCHED;
    return MG_UNMATCHED;
}
