/* The handlers of one-sided epochs and accesses. Application thread.

   An open epoch is kept like a pending request. MPI may put off taking a lock, or waiting for a
   post, until any later call of the epoch, so each of those is recorded as waiting for it. */
#include "interpose/handlers/completion.h"
#include "interpose/handlers/handlers.h"
#include "interpose/objects/lock_epochs.h"
#include "interpose/objects/members.h"

static struct mg_op *prepare_on_window(struct mg_active *active, const struct mg_arguments *given,
                                       enum mg_op_kind kind)
{
    struct mg_op *op = mg_active_prepare(active, given, kind);

    active->comm = mg_comm_lookup(MG_WORD(given->win));
    op->comm_id = active->comm->id;
    op->flags = MG_OP_UNSIZED;
    return op;
}

/* The window's ranks of a group's members, for the caller to free; or null. */
static int *translate(const struct mg_active *active, const struct mg_arguments *given, int *count)
{
    if (!active->comm->id || !given->group || given->group == MPI_GROUP_NULL)
        return NULL;
    int *ranks = mg_members_in_window(given->group, given->win, count);

    if (!ranks) {
        *count = 0;
        mg_message_failed(active->comm);
    }
    return ranks;
}

static void count_signal(struct mg_active *active, int32_t peer, int32_t tag)
{
    struct mg_op signal = *active->op;

    signal.tag = tag;
    mg_channel_count_send(mg_channel_find(active->comm, MG_CHANNEL_SENT, peer, tag), &signal);
}

/* An epoch is recorded as messages, called signals here: MPI_Win_post sends one to each origin, and
   MPI_Win_complete to each target. This posts a receive for each peer's signal, and sends those of
   MPI_Win_post. */
static void open_epoch(struct mg_active *active, const struct mg_arguments *given)
{
    struct mg_comm_state *window = active->comm;
    bool exposes = given->mode == MG_MODE_POST;
    struct mg_tracked **epoch = exposes ? &window->exposure : &window->access;
    struct mg_op op = *active->op;
    int count = 0, *peers = translate(active, given, &count);
    bool locked = mg_tables_lock();

    op.kind = MG_OP_RECV;
    op.tag = exposes ? MG_TAG_WIN_COMPLETE : MG_TAG_WIN_POST;
    for (int i = 0; i < count; i++) {
        op.peer = peers[i];
        struct mg_tracked *part =
            op.peer < 0
                ? NULL
                : mg_request_new(window,
                                 mg_channel_find(window, MG_CHANNEL_RECEIVED, op.peer, op.tag),
                                 MG_TRACKED_RECEIVES);
        if (!part)
            continue;
        part->node.key = (uint64_t)op.peer;
        part->partner = *epoch;
        *epoch = part;
        mg_request_activate(part, &op);
        if (exposes)
            count_signal(active, op.peer, MG_TAG_WIN_POST);
    }
    mg_tables_unlock(locked);
    mg_tables_free(peers);
}

static void await_epoch(struct mg_active *active, struct mg_tracked *epoch, uint64_t progress)
{
    MG_TABLES_LOCKED;

    active->unknown =
        !active->comm->id ||
        (epoch && !mg_request_await(epoch, mg_await_token(active->recorder->index, progress)));
}

static void close_epoch(struct mg_tracked **epoch)
{
    bool locked = mg_tables_lock();

    if (*epoch)
        mg_request_finish(*epoch, NULL, locked);
    *epoch = NULL;
    mg_tables_unlock(locked);
}

/* MPI_Win_complete may release one target while it still waits for another, so they are all counted
   as signalled from its start. */
static void signal_targets(struct mg_active *active)
{
    MG_TABLES_LOCKED;

    for (const struct mg_tracked *part = active->comm->access; part; part = part->partner)
        count_signal(active, (int32_t)part->node.key, MG_TAG_WIN_COMPLETE);
}

void mg_active_target_before(struct mg_active *active, struct mg_arguments *given)
{
    enum mg_mode mode = given->mode;

    if (mode == MG_MODE_TEST) {
        active->comm = mg_comm_lookup(MG_WORD(given->win));
        await_epoch(active, active->comm->exposure, active->recorder->published->progress);
        return;
    }
    struct mg_op *op =
        prepare_on_window(active, given, mode == MG_MODE_POST ? MG_OP_OTHER : MG_OP_WAIT_ALL);

    if (mode == MG_MODE_POST || mode == MG_MODE_START)
        open_epoch(active, given);
    else if (mode == MG_MODE_COMPLETE)
        signal_targets(active);
    if (mode != MG_MODE_POST) {
        await_epoch(active, mode == MG_MODE_WAIT ? active->comm->exposure : active->comm->access,
                    mg_recorder_next_order(active->recorder));
        op->flags |= active->unknown ? MG_OP_UNKNOWN_REQUEST : 0;
    }
    mg_recorder_enter(active->recorder);
}

void mg_active_target_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    if (given->mode == MG_MODE_TEST) {
        if (result == MPI_SUCCESS && !*given->flag) {
            mg_completion_miss(active, MG_OP_WAIT_ALL);
            return;
        }
        prepare_on_window(active, given, MG_OP_WAIT_ALL);
    }
    mg_recorder_leave(active->recorder);
    if (result != MPI_SUCCESS)
        mg_message_failed(active->comm);
    if (given->mode == MG_MODE_COMPLETE)
        close_epoch(&active->comm->access);
    else if (given->mode == MG_MODE_WAIT || given->mode == MG_MODE_TEST)
        close_epoch(&active->comm->exposure);
}

static int32_t target_of(const struct mg_arguments *given)
{
    if (given->mode == MG_MODE_ALL || given->mode == MG_MODE_LOCAL_ALL)
        return MG_PEER_ANY;
    return given->target >= 0 ? given->target : MG_PEER_NONE;
}

void mg_lock_before(struct mg_active *active, struct mg_arguments *given)
{
    struct mg_op *op = prepare_on_window(active, given, MG_OP_OTHER);

    op->peer = target_of(given);
    if (given->mode == MG_MODE_ONE && given->lock_type == MPI_LOCK_EXCLUSIVE)
        op->flags |= MG_OP_EXCLUSIVE;
    if (active->comm->id && op->peer != MG_PEER_NONE && !(given->assertion & MPI_MODE_NOCHECK))
        op->kind = MG_OP_LOCK;
    active->kind = op->kind;
    mg_recorder_enter(active->recorder);
}

void mg_lock_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (result != MPI_SUCCESS || active->kind != MG_OP_LOCK)
        return;

    /* A lock on the rank's own memory must be held when the call returns. */
    if (target_of(given) == active->comm->comm_rank)
        active->op->flags |= MG_OP_ACQUIRED;
    mg_lock_epoch_open(active->comm, active->op);
}

/* Records a call within a lock epoch. It waits for the lock unless that is known to be held. */
static void enter_under_lock(struct mg_active *active, const struct mg_arguments *given, bool uses)
{
    struct mg_op *op = prepare_on_window(active, given, MG_OP_OTHER);

    op->peer = target_of(given);
    mg_lock_epoch_enter(active->comm, op, uses);
    mg_recorder_enter(active->recorder);
}

void mg_unlock_before(struct mg_active *active, struct mg_arguments *given)
{
    enter_under_lock(active, given, false);
}

void mg_unlock_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    (void)result;
    mg_recorder_leave(active->recorder);
    mg_lock_epoch_close(active->comm, target_of(given));
}

void mg_flush_before(struct mg_active *active, struct mg_arguments *given)
{
    enter_under_lock(active, given, false);
}

/* Only a lock on one target is proved by a flush: MPI may take the others one by one. */
void mg_flush_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (result == MPI_SUCCESS && given->mode == MG_MODE_ONE)
        mg_lock_epoch_confirm(active->comm, target_of(given));
}

void mg_access_before(struct mg_active *active, struct mg_arguments *given)
{
    enter_under_lock(active, given, true);
}

void mg_access_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    /* A pending request of the kind MG_OP_LOCK would be taken for an open epoch. */
    active->op->kind = MG_OP_OTHER;
    mg_blocking_after(active, given, result);
}
