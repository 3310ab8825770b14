/* Near misses between messages that nobody receives and receives that get nothing. Monitor or
   offline. */
#include "hang_detect/matching/near_miss.h"

#include "hang_detect/describe/words.h"

#include <inttypes.h>

bool mg_near_miss_is_usual_route(const struct mg_rank *sender, const struct mg_rank *receiver,
                                 uint64_t comm_id)
{
    const struct mg_comm *own = sender ? mg_rank_comm(sender, comm_id) : NULL;

    MG_EACH (channel, receiver->channels)
        if (own && channel->kind == MG_CHANNEL_RECEIVED && channel->comm_id == comm_id &&
            channel->count && mg_rank_channel_peer(receiver, channel) == own->comm_rank)
            return true;
    return false;
}

/* `source` is the world rank that the receive names, if it names one. */
static enum mg_difference difference_between(const struct mg_analysis *analysis,
                                             const struct mg_backlog *sent,
                                             const struct mg_near_miss *miss, int32_t source)
{
    const struct mg_rank *ranks = analysis->job->ranks.items;
    const struct mg_op *receive = miss->receive;
    if (!mg_traffic_unwanted(sent) || sent->channel->tag < 0 || receive->tag < MG_TAG_ANY)
        return MG_DIFFERENCE_NONE;
    bool tag = receive->tag != MG_TAG_ANY && receive->tag != sent->channel->tag;
    bool comm = receive->comm_id != sent->channel->comm_id;
    bool destination = sent->receiver != mg_analysis_index(analysis, miss->receiver);
    bool from = receive->peer != MG_PEER_ANY && ranks[sent->sender].world_rank != source;
    if (tag + comm + destination + from != 1 || (destination && receive->peer == MG_PEER_ANY))
        return MG_DIFFERENCE_NONE;
    if (tag || comm)
        return tag ? MG_DIFFERENCE_TAG : MG_DIFFERENCE_COMM;
    if (mg_near_miss_is_usual_route(mg_analysis_rank(analysis, source), miss->receiver,
                                    receive->comm_id) &&
        mg_near_miss_is_usual_route(&ranks[sent->sender], &ranks[sent->receiver], receive->comm_id))
        return MG_DIFFERENCE_NONE;
    return destination ? MG_DIFFERENCE_DESTINATION : MG_DIFFERENCE_SOURCE;
}

static void try_receive(struct mg_analysis *analysis, const struct mg_rank *rank,
                        const struct mg_op *op, struct mg_inbox inbox, struct mg_near_miss *best)
{
    struct mg_near_miss miss = { .receiver = rank, .receive = op };
    int32_t source = mg_comms_peer_world_rank(analysis, rank, op->comm_id, op->peer);

    MG_EACH (sent, inbox) {
        miss.sent = sent;
        miss.difference = difference_between(analysis, sent, &miss, source);
        if (miss.difference && (!best->difference || miss.difference < best->difference))
            *best = miss;
    }
}

static void try_receives(struct mg_analysis *analysis, const struct mg_rank *rank,
                         struct mg_inbox sent, struct mg_near_miss *best)
{
    MG_EACH (request, rank->requests)
        if (request->op.kind == MG_OP_RECV &&
            mg_traffic_match_receive(analysis, rank, &request->op) == MG_UNMATCHED)
            try_receive(analysis, rank, &request->op, sent, best);
    MG_EACH (thread, rank->threads) {
        const struct mg_op *op = mg_traffic_blocking_receive(thread);
        if (op && mg_traffic_match_receive(analysis, rank, op) == MG_UNMATCHED)
            try_receive(analysis, rank, op, sent, best);
        MG_EACH (probe, thread->missed)
            if (thread->activity == MG_ACTIVITY_POLLING && probe->comm_id)
                try_receive(analysis, rank, probe, sent, best);
    }
}

struct mg_near_miss mg_near_miss_find(struct mg_analysis *analysis, const struct mg_rank *rank,
                                      const struct mg_op *op, bool thorough)
{
    struct mg_near_miss best = { 0 };

    if (op->kind == MG_OP_RECV || op->kind == MG_OP_PROBE) {
        try_receive(analysis, rank, op, mg_traffic_inbox(analysis, thorough ? NULL : rank), &best);
        return best;
    }
    const struct mg_backlog *sent =
        mg_op_is_send(op->kind) ? mg_traffic_backlog_of(analysis, rank, op) : NULL;
    if (!sent)
        return best;
    struct mg_inbox one = { sent, 1 };
    if (!thorough)
        try_receives(analysis, &analysis->job->ranks.items[sent->receiver], one, &best);
    else
        MG_EACH (receiver, analysis->job->ranks)
            try_receives(analysis, receiver, one, &best);
    return best;
}

const char *mg_near_miss_words(struct mg_analysis *analysis, const struct mg_near_miss *miss)
{
    const struct mg_rank *sender = &analysis->job->ranks.items[miss->sent->sender];
    const struct mg_channel *channel = miss->sent->channel;
    const struct mg_op *receive = miss->receive;
    const char *sent = mg_words(analysis, "rank %" PRId32 " sent %s", sender->world_rank,
                                mg_words_tag(analysis, channel->tag));
    const char *waits =
        mg_words(analysis, "rank %" PRId32 " waits for", miss->receiver->world_rank);

    switch (miss->difference) {
    case MG_DIFFERENCE_TAG:
        return mg_words(analysis, "%s; %s %s", sent, waits, mg_words_tag(analysis, receive->tag));
    case MG_DIFFERENCE_COMM:
        return mg_words(analysis, "%s on %s; %s it on %s", sent,
                        mg_words_comm(analysis, sender, channel->comm_id), waits,
                        mg_words_comm(analysis, miss->receiver, receive->comm_id));
    case MG_DIFFERENCE_DESTINATION:
        return mg_words(analysis, "%s to rank %" PRId32 ", which has not received it; %s it", sent,
                        analysis->job->ranks.items[miss->sent->receiver].world_rank, waits);
    default:
        return mg_words(analysis, "%s; %s it from %s", sent, waits,
                        mg_words_peer(analysis, miss->receiver, receive->comm_id, receive->peer));
    }
}
