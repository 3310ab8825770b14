/* Pairs a failed rank's pending receives with the messages that it has not counted yet. Monitor or
   offline. */
#include "hang_detect/history/truncation.h"

#include "hang_detect/matching/traffic.h"

/* The send that came this many before the latest on its channel; blank if it is not on record. */
static struct mg_step find_send(const struct mg_rank *sender, const struct mg_channel *channel,
                                uint64_t later)
{
    int32_t peer = mg_rank_channel_peer(sender, channel);

    if (!later)
        return mg_step_of(&(struct mg_op){
            .site = channel->last_site, .bytes = channel->last_bytes, .call = channel->last_call });
    MG_EACH (thread, sender->threads)
        MG_EACH (op, thread->recent)
            if (mg_op_is_send(op->kind) && op->comm_id == channel->comm_id && op->peer == peer &&
                op->tag == channel->tag && op->seq == channel->count - later)
                return mg_step_of(op);
    for (size_t at = sender->trail.count; at-- > 0;) {
        const struct mg_step *step = &sender->trail.items[at];
        if (mg_op_is_send(step->kind) && step->comm_id == channel->comm_id && step->peer == peer &&
            step->tag == channel->tag && !later--)
            return *step;
    }
    return (struct mg_step){ 0 };
}

/* How many of the channel's messages the receives that were posted earlier have taken. */
static uint32_t count_earlier(const struct mg_rank *rank, const struct mg_op *receive,
                              const struct mg_backlog *backlog, uint64_t posted)
{
    uint32_t count = 0;

    MG_EACH (request, rank->requests)
        count += request->posted < posted && request->op.kind == MG_OP_RECV &&
                 request->op.comm_id == receive->comm_id && request->op.peer == backlog->source &&
                 request->op.tag == backlog->channel->tag;
    return count;
}

static void try_receive(struct mg_analysis *analysis, const struct mg_rank *rank,
                        const struct mg_op *receive, uint64_t posted, struct mg_truncation *found)
{
    if (found->sender || !receive || receive->kind != MG_OP_RECV ||
        (receive->flags & MG_OP_UNSIZED && !receive->bytes))
        return;
    struct mg_inbox inbox = mg_traffic_inbox(analysis, rank);
    MG_EACH (backlog, inbox) {
        if (!mg_traffic_accepts(receive, backlog) || backlog->channel->tag < 0)
            continue;
        const struct mg_rank *sender = &analysis->job->ranks.items[backlog->sender];
        uint32_t earlier = count_earlier(rank, receive, backlog, posted);
        if (earlier >= backlog->count)
            continue;
        struct mg_step send = find_send(sender, backlog->channel, backlog->count - 1 - earlier);
        if (send.bytes > receive->bytes) {
            *found = (struct mg_truncation){ sender, send, receive };
            return;
        }
    }
}

struct mg_truncation mg_truncation_find(struct mg_analysis *analysis, const struct mg_rank *rank)
{
    struct mg_truncation found = { 0 };

    MG_EACH (thread, rank->threads)
        try_receive(analysis, rank, mg_traffic_blocking_receive(thread), UINT64_MAX, &found);
    MG_EACH (request, rank->requests)
        try_receive(analysis, rank, &request->op, request->posted, &found);
    return found;
}
