/* The handlers of MPI_Start and of partitioned messages. Application thread. */
#include "interpose/handlers/completion.h"
#include "interpose/handlers/handlers.h"
#include "interpose/objects/digest.h"
#include "interpose/objects/residents.h"

/* Null unless it is a persistent request, and its flag MG_TRACKED_ACTIVE is `active`. */
static struct mg_tracked *find_persistent(MPI_Request handle, uint32_t active)
{
    struct mg_tracked *tracked = mg_resident_find(handle);

    if (MG_LIKELY(tracked))
        return (mg_resident_flags(tracked) & MG_TRACKED_ACTIVE) == active ? tracked : NULL;
    MG_TABLES_LOCKED;
    tracked = mg_request_find(handle);
    return tracked && tracked->persistent && (tracked->flags & MG_TRACKED_ACTIVE) == active
               ? tracked
               : NULL;
}

/* The pending operation keeps the call and line that made the request, which show its arguments. */
static void start(const struct mg_recorder *recorder, MPI_Request handle)
{
    struct mg_tracked *tracked = find_persistent(handle, 0);

    if (!tracked)
        return;
    struct mg_op op = tracked->persistent->op;

    op.order = recorder->published->progress;
    if (mg_op_is_collective(op.kind))
        mg_digest_number(tracked->comm, &op, &(struct mg_agreement){ 0 });
    mg_recorder_add_op(recorder, &op);
    __atomic_store_n(&tracked->persistent->ready, 0, __ATOMIC_RELAXED);
    if (mg_op_is_send(op.kind) && !(op.flags & MG_OP_UNREADY))
        op.seq = mg_channel_count_send(tracked->channel, &op);
    if (MG_LIKELY(mg_resident_flags(tracked) & MG_TRACKED_RESIDENT)) {
        mg_resident_activate(tracked, &op);
        return;
    }
    MG_TABLES_LOCKED;
    mg_request_activate(tracked, &op);
    mg_resident_admit(tracked, handle);
}

/* Before the call: another thread may mark partitions ready as soon as it has begun. */
void mg_start_before(struct mg_active *active, struct mg_arguments *given)
{
    MPI_Count count = !given->requests ? 0 : given->mode == MG_MODE_ONE ? 1 : given->count;

    mg_active_enter_plainly(active, given);
    for (MPI_Count i = 0; i < count; i++)
        start(active->recorder, given->requests[i]);
}

void mg_start_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    (void)given;
    mg_recorder_leave(active->recorder);
    if (result != MPI_SUCCESS)
        mg_record_add_gap(MG_GAP_CALLS);
}

void mg_partitioned_before(struct mg_active *active, struct mg_arguments *given)
{
    mg_active_enter_plainly(active, given);
}

void mg_partitioned_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (result != MPI_SUCCESS)
        return;
    bool sends = given->mode == MG_MODE_SEND;
    int peer = sends ? given->dest : given->source;
    struct mg_channel *channel = NULL;
    struct mg_op *op = active->op;

    mg_op_set_amount(op, mg_type_measure(given->count * given->partitions, given->datatype));
    MG_TABLES_LOCKED;
    struct mg_comm_state *comm = mg_comm_find(MG_WORD(given->comm));
    op->comm_id = comm->id;
    op->tag = given->tag;
    if (peer >= 0) {
        op->peer = peer;
        op->kind = sends ? MG_OP_SEND : MG_OP_RECV;
        op->flags |= MG_OP_PARTITIONED | (sends && given->partitions > 0 ? MG_OP_UNREADY : 0);
        channel = mg_channel_find(
            comm, sends ? MG_CHANNEL_PARTITIONED_SENT : MG_CHANNEL_PARTITIONED_RECEIVED, peer,
            given->tag);
    }
    struct mg_tracked *tracked = mg_request_post_persistent(
        *given->request, op, comm, channel, channel && !sends ? MG_TRACKED_RECEIVES : 0);
    if (tracked)
        tracked->persistent->partitions = channel && sends ? given->partitions : 0;
}

/* Whether these are the partitions that were still missing. Several threads may add some at once.
 */
static bool add_ready(struct mg_persistent *persistent, int count)
{
    int64_t before = __atomic_fetch_add(&persistent->ready, count, __ATOMIC_ACQ_REL);

    return before < persistent->partitions && before + count >= persistent->partitions;
}

/* The message counts as sent once its last partition is ready. */
void mg_ready_before(struct mg_active *active, struct mg_arguments *given)
{
    int count = given->mode == MG_MODE_ONE    ? 1
                : given->mode == MG_MODE_LIST ? given->length
                                              : given->partition_high - given->partition_low + 1;
    struct mg_tracked *tracked = find_persistent(given->request_value, MG_TRACKED_ACTIVE);

    if (tracked && add_ready(tracked->persistent, count)) {
        struct mg_op hidden = tracked->persistent->op,
                     *op = tracked->published ? &tracked->published->op : &hidden;

        op->seq = mg_channel_count_send(tracked->channel, op);
        op->flags &= ~MG_OP_UNREADY;
    }
    mg_active_enter_plainly(active, given);
}

void mg_ready_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    (void)given, (void)result;
    mg_recorder_leave(active->recorder);
}

void mg_arrived_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    if (result != MPI_SUCCESS || *given->flag)
        return;
    struct mg_tracked *tracked = find_persistent(given->request_value, MG_TRACKED_ACTIVE);
    struct mg_recorder *recorder = active->recorder;
    uint64_t token = mg_await_token(recorder->index, recorder->published->progress);

    active->unknown = !tracked || !tracked->published;
    if (!active->unknown)
        __atomic_store_n(&tracked->published->awaited, token, __ATOMIC_RELAXED);
    mg_completion_miss(active, MG_OP_WAIT_ALL);
}
