/* The message queues, rebuilt from the records with no help from the MPI library. Monitor or
   offline. */
#include "hang_detect/describe/describe.h"

#include "hang_detect/describe/words.h"
#include "hang_detect/matching/traffic.h"

enum { MOST_ROWS = 256, MOST_ROWS_OF_A_RANK = 32 };

struct table {
    struct mg_analysis *analysis;
    struct mg_findings *findings;
    uint64_t comm_ids[MOST_ROWS];
    size_t first_of_rank;
    uint64_t left_out;
};

static bool are_alike(const struct mg_message *a, const struct mg_message *b)
{
    return a->state == b->state && a->world_rank == b->world_rank &&
           a->peer_world_rank == b->peer_world_rank && a->tag == b->tag && a->bytes == b->bytes &&
           a->location == b->location;
}

static bool is_full(const struct table *table)
{
    return table->findings->messages.count == MOST_ROWS;
}

static void add_row(struct table *table, const struct mg_rank *rank, uint64_t comm_id,
                    struct mg_message row)
{
    struct mg_findings *findings = table->findings;
    size_t count = findings->messages.count;

    for (size_t i = table->first_of_rank; i < count; i++) {
        if (table->comm_ids[i] == comm_id && are_alike(&findings->messages.items[i], &row)) {
            findings->messages.items[i].count += row.count;
            return;
        }
    }
    if (is_full(table) || count - table->first_of_rank == MOST_ROWS_OF_A_RANK) {
        table->left_out += row.count;
        return;
    }
    row.comm =
        mg_arena_printf(&findings->arena, "%s", mg_words_comm(table->analysis, rank, comm_id));
    table->comm_ids[count] = comm_id;
    *MG_PUSH(&findings->arena, findings->messages) = row;
}

static void add_pending(struct table *table, const struct mg_rank *rank, const struct mg_op *op)
{
    bool sends = mg_op_is_send(op->kind);
    int32_t peer = MG_PEER_ANY;

    if ((!sends && op->kind != MG_OP_RECV) || op->peer == MG_PEER_NONE ||
        (op->flags & MG_OP_COMPLETE))
        return;
    /* A send whose receive has completed is no longer in any queue. */
    if (sends && op->seq && !mg_traffic_backlog_of(table->analysis, rank, op) &&
        mg_traffic_match_send(table->analysis, rank, op) == MG_MATCHED)
        return;
    if (op->peer != MG_PEER_ANY)
        peer = mg_comms_peer_world_rank(table->analysis, rank, op->comm_id, op->peer);
    add_row(table, rank, op->comm_id,
            (struct mg_message){ .state = sends ? MG_MESSAGE_PENDING_SEND : MG_MESSAGE_PENDING_RECV,
                                 .world_rank = rank->world_rank,
                                 .peer_world_rank = peer,
                                 .tag = op->tag,
                                 .count = 1,
                                 .bytes = op->bytes,
                                 .call = op->call,
                                 .location = op->site });
}

static bool is_on_channel(const struct mg_rank *sender, const struct mg_op *op,
                          const struct mg_channel *channel)
{
    return mg_op_is_send(op->kind) && !(op->flags & (MG_OP_COMPLETE | MG_OP_UNREADY)) &&
           op->comm_id == channel->comm_id && op->peer == mg_rank_channel_peer(sender, channel) &&
           op->tag == channel->tag;
}

/* These have rows of their own. */
static uint64_t count_pending(const struct mg_rank *sender, const struct mg_channel *channel)
{
    uint64_t count = 0;

    MG_EACH (request, sender->requests)
        count += is_on_channel(sender, &request->op, channel);
    MG_EACH (thread, sender->threads)
        count +=
            mg_analysis_blocks_on_call(thread) && is_on_channel(sender, &thread->call, channel);
    return count;
}

static void add_unreceived(struct table *table, const struct mg_rank *receiver,
                           const struct mg_backlog *backlog)
{
    const struct mg_rank *sender = &table->analysis->job->ranks.items[backlog->sender];
    const struct mg_channel *channel = backlog->channel;
    uint64_t unwanted = mg_traffic_unwanted(backlog);
    uint64_t pending = unwanted ? count_pending(sender, channel) : 0;

    if (unwanted > pending)
        add_row(table, sender, channel->comm_id,
                (struct mg_message){ .state = MG_MESSAGE_UNRECEIVED,
                                     .world_rank = sender->world_rank,
                                     .peer_world_rank = receiver->world_rank,
                                     .tag = channel->tag,
                                     .count = unwanted - pending,
                                     .bytes = channel->last_bytes,
                                     .call = channel->last_call,
                                     .location = channel->last_site });
}

static bool is_holding_up(struct mg_analysis *analysis, const struct mg_rank *rank,
                          const struct mg_request *request)
{
    const struct mg_op *op = &request->op;

    if (request->awaited_by < 0)
        return false;
    if (op->kind == MG_OP_RECV)
        return mg_traffic_match_receive(analysis, rank, op) != MG_MATCHED;
    return mg_op_is_send(op->kind) && mg_traffic_match_send(analysis, rank, op) != MG_MATCHED;
}

static void add_rank(struct table *table, const struct mg_rank *rank)
{
    table->first_of_rank = table->findings->messages.count;
    MG_EACH (thread, rank->threads) {
        if (mg_analysis_blocks_on_call(thread)) {
            add_pending(table, rank, &thread->call);
            add_pending(table, rank, &thread->second);
        }
    }
    MG_EACH (request, rank->requests)
        if (is_holding_up(table->analysis, rank, request))
            add_pending(table, rank, &request->op);
    struct mg_inbox inbox = mg_traffic_inbox(table->analysis, rank);
    MG_EACH (backlog, inbox)
        add_unreceived(table, rank, backlog);
    MG_EACH (request, rank->requests)
        if (!is_holding_up(table->analysis, rank, request))
            add_pending(table, rank, &request->op);
}

void mg_describe_queues(struct mg_analysis *analysis, const bool *culprit,
                        struct mg_findings *findings)
{
    struct table table = { .analysis = analysis, .findings = findings };

    for (int wanted = 1; wanted >= 0; wanted--)
        MG_EACH (rank, analysis->job->ranks)
            if (culprit[mg_analysis_index(analysis, rank)] == wanted &&
                !(is_full(&table) && table.left_out))
                add_rank(&table, rank);
    if (table.left_out)
        *MG_PUSH(&findings->arena, findings->unknowns) =
            "the message queues are longer than shown; the culprits' messages come first";
}
