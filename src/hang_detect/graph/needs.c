/* Lists what a thread waits for, and the needs of sends and receives. Monitor or offline. */
#include "hang_detect/graph/needs.h"

#include "calls/calls.h"
#include "hang_detect/matching/traffic.h"

void mg_needs_add(struct mg_analysis *analysis, struct mg_needs *needs, struct mg_need need,
                  enum mg_certainty certainty, enum mg_whom whom)
{
    need.certainty = certainty;
    need.whom = whom;
    *MG_PUSH(&analysis->arena, needs->all) = need;
}

void mg_needs_add_rank(struct mg_analysis *analysis, struct mg_needs *needs, struct mg_need need,
                       enum mg_certainty certainty, const struct mg_rank *rank)
{
    need.rank = rank;
    if (rank)
        mg_needs_add(analysis, needs, need, certainty, MG_WHOM_RANK);
    else
        mg_needs_add(analysis, needs, need, MG_NEED_UNSURE, MG_WHOM_UNKNOWN);
}

static const struct mg_rank *peer_of(struct mg_analysis *analysis, const struct mg_rank *rank,
                                     const struct mg_need *need)
{
    struct mg_comm_group *peers = mg_comms_peers(need->comm, rank);
    return mg_analysis_rank(analysis, mg_comms_world_rank(peers, need->op->peer));
}

/* MPI_Mprobe takes a message out of the matching, but only MPI_Mrecv lets its data flow. */
static bool holds_probed_message(const struct mg_rank *rank)
{
    long held = 0;

    MG_EACH (thread, rank->threads)
        MG_EACH (op, thread->recent)
            if (mg_call_traits(op->call)->mode == MG_MODE_MATCH)
                held++;
            else if (mg_call_family(op->call) == MG_CALL_Mrecv && held)
                held--;
    return held > 0;
}

/* Most libraries move data only while both ends are inside MPI. */
static void add_transfer(struct mg_analysis *analysis, struct mg_needs *needs, struct mg_need need,
                         const struct mg_rank *peer, uint64_t bytes)
{
    bool driven = peer && (mg_analysis_is_in_mpi(analysis, peer) || mg_analysis_has_finished(peer));

    if (!driven || (mg_op_is_send(need.op->kind) && holds_probed_message(peer)))
        mg_needs_add_rank(analysis, needs, need, MG_NEED_UNSURE, peer);
    else if (bytes <= MG_QUICK_TRANSFER_BYTES && mg_analysis_is_steady(analysis, peer))
        mg_needs_add(analysis, needs, need, MG_NEED_MET, MG_WHOM_NOBODY);
    else
        mg_needs_add(analysis, needs, need, MG_NEED_IN_PROGRESS, MG_WHOM_NOBODY);
}

static void add_sources(struct mg_analysis *analysis, const struct mg_rank *rank,
                        struct mg_need need, enum mg_certainty certainty, struct mg_needs *needs)
{
    struct mg_comm_group *peers = mg_comms_peers(need.comm, rank);

    if (need.op->peer != MG_PEER_ANY || !peers) {
        mg_needs_add_rank(analysis, needs, need, certainty, peer_of(analysis, rank, &need));
        return;
    }
    need.membership = mg_comms_membership(analysis, need.comm, peers);
    mg_needs_add(analysis, needs, need, certainty, MG_WHOM_ANY_MEMBER);
}

static void add_receive(struct mg_analysis *analysis, const struct mg_rank *rank,
                        struct mg_need need, struct mg_needs *needs)
{
    enum mg_match match = mg_traffic_match_receive(analysis, rank, need.op);
    const struct mg_backlog *backlog =
        match == MG_MATCHED ? mg_traffic_candidate(analysis, rank, need.op) : NULL;

    if (backlog) {
        bool size_is_known = backlog->count == 1 && need.op->peer != MG_PEER_ANY;
        add_transfer(analysis, needs, need, &analysis->job->ranks.items[backlog->sender],
                     size_is_known ? backlog->channel->last_bytes : need.op->bytes);
        return;
    }
    need.unmatched = match == MG_UNMATCHED;
    bool sure = need.unmatched && !(need.op->flags & MG_OP_CANCELLING);
    add_sources(analysis, rank, need, sure ? MG_NEED_SURE : MG_NEED_UNSURE, needs);
}

static void add_send(struct mg_analysis *analysis, const struct mg_rank *rank, struct mg_need need,
                     struct mg_needs *needs)
{
    if (need.op->flags & MG_OP_UNREADY) {
        need.unmatched = true;
        mg_needs_add_rank(analysis, needs, need, MG_NEED_SURE, rank);
        return;
    }
    const struct mg_rank *peer = peer_of(analysis, rank, &need);
    enum mg_match match = mg_traffic_match_send(analysis, rank, need.op);
    if (match == MG_MATCHED) {
        add_transfer(analysis, needs, need, peer, need.op->bytes);
        return;
    }
    need.unmatched = match == MG_UNMATCHED;
    enum mg_certainty certainty = need.op->kind == MG_OP_SSEND ? MG_NEED_SURE : MG_NEED_LIKELY;
    if (!need.unmatched || (need.op->flags & MG_OP_CANCELLING))
        certainty = MG_NEED_UNSURE;
    mg_needs_add_rank(analysis, needs, need, certainty, peer);
}

/* No message that the rank is now receiving on the communicator can be larger. */
static uint64_t largest_receive(const struct mg_rank *rank, uint64_t comm_id)
{
    uint64_t bytes = 0;

    MG_EACH (request, rank->requests)
        if (request->op.kind == MG_OP_RECV && request->op.comm_id == comm_id &&
            request->op.bytes > bytes)
            bytes = request->op.bytes;
    MG_EACH (thread, rank->threads) {
        const struct mg_op *op = mg_traffic_blocking_receive(thread);
        if (op && op->comm_id == comm_id && op->bytes > bytes)
            bytes = op->bytes;
    }
    return bytes;
}

/* The newest message of the channel that may be a buffered one. A channel describes only its latest
   send; if that is of another kind, the line of the buffered one may be among the recent calls. */
static struct mg_op newest_buffered(const struct mg_rank *rank, const struct mg_channel *channel)
{
    struct mg_op op = { .comm_id = channel->comm_id,
                        .seq = channel->count - 1,
                        .peer = mg_rank_channel_peer(rank, channel),
                        .tag = channel->tag,
                        .call = MG_CALL_Bsend,
                        .kind = MG_OP_BSEND };

    if (mg_call_traits(channel->last_call)->mode == MG_MODE_BUFFERED) {
        op.seq = channel->count;
        op.site = channel->last_site;
        op.bytes = channel->last_bytes;
        op.call = channel->last_call;
        return op;
    }
    MG_EACH (thread, rank->threads)
        MG_EACH (sent, thread->recent)
            if (sent->kind == MG_OP_BSEND && sent->comm_id == op.comm_id && sent->peer == op.peer &&
                sent->tag == op.tag) {
                op.site = sent->site;
                op.bytes = sent->bytes;
                op.call = sent->call;
            }
    return op;
}

/* Any message up to the newest that may be buffered can hold the buffer, whether it still lacks a
   receive or is on its way. */
static void add_buffered_channel(struct mg_analysis *analysis, const struct mg_rank *rank,
                                 const struct mg_channel *channel, struct mg_needs *needs)
{
    struct mg_op newest = newest_buffered(rank, channel);
    struct mg_need need = { .op = mg_arena_copy(&analysis->arena, &newest, sizeof newest),
                            .comm = mg_comms_find(analysis, rank, newest.comm_id),
                            .requested = newest.site != 0 };

    if (!need.comm) {
        mg_needs_add(analysis, needs, need, MG_NEED_UNSURE, MG_WHOM_UNRECORDED);
        return;
    }
    if (mg_traffic_match_send(analysis, rank, &newest) != MG_MATCHED)
        add_send(analysis, rank, need, needs);

    const struct mg_rank *peer = peer_of(analysis, rank, &need);
    const struct mg_backlog *backlog = mg_traffic_backlog_of(analysis, rank, &newest);
    bool is_on_its_way = backlog && backlog->count > channel->count - newest.seq &&
                         mg_traffic_unwanted(backlog) < backlog->count;
    if (peer && (is_on_its_way || holds_probed_message(peer)))
        add_transfer(analysis, needs, need, peer, largest_receive(peer, newest.comm_id));
}

static void add_buffered_sends(struct mg_analysis *analysis, const struct mg_rank *rank,
                               const struct mg_op *detach, struct mg_needs *needs)
{
    MG_EACH (channel, rank->channels)
        if (mg_call_traits(channel->last_call)->mode == MG_MODE_BUFFERED ||
            (channel->buffered && channel->count > 1))
            add_buffered_channel(analysis, rank, channel, needs);
    if (rank->gaps & (MG_GAP_COMMS | MG_GAP_EVICTED | MG_GAP_CHANNELS))
        mg_needs_add(analysis, needs, (struct mg_need){ .op = detach }, MG_NEED_UNSURE,
                     MG_WHOM_UNRECORDED);
}

/* A one-sided call may need its target to make progress in MPI. Null for any other call. */
static const struct mg_rank *find_target(struct mg_analysis *analysis, const struct mg_rank *rank,
                                         const struct mg_need *need)
{
    if (need->op->kind != MG_OP_OTHER || !need->comm || need->comm->sample->kind != MG_COMM_WINDOW)
        return NULL;
    const struct mg_rank *target =
        mg_analysis_rank(analysis, mg_comms_world_rank(&need->comm->groups[0], need->op->peer));

    return target != rank ? target : NULL;
}

static void add_operation(struct mg_analysis *analysis, const struct mg_rank *rank,
                          const struct mg_op *op, bool requested, struct mg_needs *needs)
{
    struct mg_need need = { .op = op, .requested = requested };
    bool receives = op->kind == MG_OP_RECV || op->kind == MG_OP_PROBE;
    bool is_message = receives || mg_op_is_send(op->kind);

    need.comm = mg_comms_find(analysis, rank, op->comm_id);
    if ((op->flags & MG_OP_COMPLETE) || op->kind == MG_OP_BSEND ||
        (is_message && op->peer == MG_PEER_NONE))
        mg_needs_add(analysis, needs, need, MG_NEED_MET, MG_WHOM_NOBODY);
    else if (find_target(analysis, rank, &need))
        mg_needs_add_rank(analysis, needs, need, MG_NEED_UNSURE,
                          find_target(analysis, rank, &need));
    else if (!need.comm || !(is_message || op->kind >= MG_OP_LOCK))
        mg_needs_add(analysis, needs, need, MG_NEED_UNSURE, MG_WHOM_UNRECORDED);
    else if (receives)
        add_receive(analysis, rank, need, needs);
    else if (is_message)
        add_send(analysis, rank, need, needs);
    else if (op->kind == MG_OP_LOCK)
        mg_needs_of_lock(analysis, rank, need, needs);
    else
        mg_needs_of_collective(analysis, rank, need, needs);
}

static void add_awaited(struct mg_analysis *analysis, const struct mg_rank *rank,
                        const struct mg_thread *thread, struct mg_needs *needs)
{
    MG_EACH (request, rank->requests)
        if (request->awaited_by == thread - rank->threads.items)
            add_operation(analysis, rank, &request->op, true, needs);
}

static bool is_wait(const struct mg_op *op)
{
    return op->kind == MG_OP_WAIT_ALL || op->kind == MG_OP_WAIT_ANY;
}

static void add_unknown_request(struct mg_analysis *analysis, const struct mg_op *wait,
                                struct mg_needs *needs)
{
    if (wait->flags & MG_OP_UNKNOWN_REQUEST)
        mg_needs_add(analysis, needs, (struct mg_need){ .op = wait }, MG_NEED_UNSURE,
                     MG_WHOM_UNRECORDED);
}

static void add_polled(struct mg_analysis *analysis, const struct mg_rank *rank,
                       const struct mg_thread *thread, struct mg_needs *needs)
{
    add_awaited(analysis, rank, thread, needs);
    MG_EACH (op, thread->missed) {
        struct mg_need need = { .op = op, .unmatched = true };
        need.comm = mg_comms_find(analysis, rank, op->comm_id);
        if (is_wait(op))
            add_unknown_request(analysis, op, needs);
        else if (need.comm && op->peer != MG_PEER_NONE)
            add_sources(analysis, rank, need, MG_NEED_SURE, needs);
    }
}

/* The remote leader's half of an MPI_Intercomm_create that answers this one. */
static bool answers(struct mg_analysis *analysis, const struct mg_rank *peer,
                    const struct mg_rank *leader, const struct mg_op *half)
{
    MG_EACH (thread, peer->threads) {
        const struct mg_op *other = &thread->second;
        if (other->kind == MG_OP_OTHER && other->comm_id == half->comm_id &&
            other->tag == half->tag &&
            mg_comms_peer_world_rank(analysis, peer, other->comm_id, other->peer) ==
                leader->world_rank)
            return true;
    }
    return false;
}

static void add_remote_leader(struct mg_analysis *analysis, const struct mg_rank *rank,
                              const struct mg_op *half, struct mg_needs *needs)
{
    struct mg_need need = { .op = half, .comm = mg_comms_find(analysis, rank, half->comm_id) };
    const struct mg_rank *peer = need.comm ? peer_of(analysis, rank, &need) : NULL;

    need.unmatched = peer && !answers(analysis, peer, rank, half);
    if (need.unmatched) {
        /* The part within the local group is complete if it needs no other rank. */
        MG_EACH (local, needs->all)
            if (local->certainty == MG_NEED_IN_PROGRESS && local->membership &&
                local->membership->all_steady)
                local->certainty = MG_NEED_MET;
    }
    mg_needs_add_rank(analysis, needs, need, need.unmatched ? MG_NEED_LIKELY : MG_NEED_UNSURE,
                      peer);
}

/* For MPI_Waitall and its like. If some message is certainly missing, the missing messages alone
   explain the wait, and the other transfers need not be examined. Returns false if none is. */
static bool add_missing_messages(struct mg_analysis *analysis, const struct mg_rank *rank,
                                 const struct mg_thread *thread, struct mg_needs *needs)
{
    MG_EACH (request, rank->requests) {
        const struct mg_op *op = &request->op;
        if (request->awaited_by == thread - rank->threads.items &&
            (op->kind != MG_OP_SEND || (op->flags & MG_OP_UNREADY)) &&
            (op->kind != MG_OP_RECV ||
             mg_traffic_match_receive(analysis, rank, op) == MG_UNMATCHED))
            add_operation(analysis, rank, op, true, needs);
    }
    MG_EACH (need, needs->all)
        if (need->certainty == MG_NEED_SURE)
            return true;
    needs->all.count = 0;
    return false;
}

static void add_call(struct mg_analysis *analysis, const struct mg_rank *rank,
                     const struct mg_thread *thread, struct mg_needs *needs)
{
    const struct mg_op *call = &thread->call;
    struct mg_need need = { .op = call };

    if (!mg_analysis_blocks_on_call(thread)) {
        mg_needs_add(analysis, needs, need, MG_NEED_UNSURE, MG_WHOM_UNRECORDED);
    } else if (is_wait(call)) {
        if (call->kind == MG_OP_WAIT_ANY || !add_missing_messages(analysis, rank, thread, needs))
            add_awaited(analysis, rank, thread, needs);
        add_unknown_request(analysis, call, needs);
    } else if (call->kind == MG_OP_INIT) {
        mg_needs_add(analysis, needs, need, MG_NEED_UNSURE, MG_WHOM_UNSTARTED);
    } else if (call->kind == MG_OP_FINALIZE) {
        mg_needs_add(analysis, needs, need, MG_NEED_UNSURE, MG_WHOM_UNFINISHED);
    } else if (call->kind == MG_OP_DETACH) {
        add_buffered_sends(analysis, rank, call, needs);
    } else {
        add_operation(analysis, rank, call, false, needs);
        if (thread->second.kind == MG_OP_OTHER)
            add_remote_leader(analysis, rank, &thread->second, needs);
        else if (thread->second.kind != MG_OP_NONE)
            add_operation(analysis, rank, &thread->second, false, needs);
    }
}

static void keep_up_to(struct mg_needs *needs, enum mg_certainty weakest)
{
    size_t kept = 0;

    MG_EACH (need, needs->all)
        if (need->certainty <= weakest)
            needs->all.items[kept++] = *need;
    needs->all.count = kept;
}

/* Every MPI buffers a very small message. So if the thread also waits for a matched transfer, that
   transfer is more likely to block it than such a send. */
static void discount_tiny_sends(struct mg_needs *needs)
{
    enum { TINY_BYTES = 256 };
    bool has_transfer = false;

    MG_EACH (need, needs->all)
        has_transfer |= need->certainty >= MG_NEED_IN_PROGRESS && need->op->peer != MG_PEER_NONE;
    MG_EACH (need, needs->all)
        if (has_transfer && need->certainty == MG_NEED_LIKELY && need->op->kind == MG_OP_SEND &&
            need->op->bytes <= TINY_BYTES && !(need->op->flags & MG_OP_PARTITIONED))
            need->certainty = MG_NEED_BUFFERED;
}

void mg_needs_list(struct mg_analysis *analysis, const struct mg_rank *rank,
                   const struct mg_thread *thread, struct mg_needs *needs)
{
    bool polls = thread->activity == MG_ACTIVITY_POLLING;
    bool wants_one = polls || thread->call.kind == MG_OP_WAIT_ANY;
    size_t counts[MG_NEED_CERTAINTIES] = { 0 };

    needs->all.count = 0;
    if (polls)
        add_polled(analysis, rank, thread, needs);
    else
        add_call(analysis, rank, thread, needs);
    if (!rank->usage || !rank->usage->held) /* strict mode makes tiny sends wait too */
        discount_tiny_sends(needs);
    MG_EACH (need, needs->all)
        counts[need->certainty]++;

    /* Without a sure need, the thread is provably blocked only if it has likely needs and no other
       way to continue. */
    bool has_sure = counts[MG_NEED_SURE] > 0;
    size_t ways_out = counts[MG_NEED_UNSURE] + counts[MG_NEED_IN_PROGRESS];
    if (wants_one)
        ways_out += counts[MG_NEED_MET] + counts[MG_NEED_BUFFERED];
    needs->any = wants_one || !has_sure;
    needs->provable =
        !polls && (!needs->any || (!ways_out && (has_sure || counts[MG_NEED_LIKELY])));
    if (!needs->any)
        keep_up_to(needs, MG_NEED_SURE);
    else if (counts[MG_NEED_MET] + counts[MG_NEED_BUFFERED] < needs->all.count)
        keep_up_to(needs, MG_NEED_IN_PROGRESS);
    else
        keep_up_to(needs, MG_NEED_MET);
}

bool mg_needs_are_unrecorded(const struct mg_needs *needs)
{
    MG_EACH (need, needs->all)
        if (need->whom == MG_WHOM_UNRECORDED)
            return true;
    return !needs->all.count;
}
