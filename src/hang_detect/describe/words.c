/* Phrases for the findings' sentences. Monitor or offline.

   People are told world ranks, as their launcher and their output number them. */
#include "hang_detect/describe/words.h"

#include "base/units.h"
#include "calls/calls.h"
#include "hang_detect/describe/labels.h"

#include <inttypes.h>
#include <string.h>

const char *mg_words(struct mg_analysis *analysis, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    const char *text = mg_arena_vprintf(&analysis->arena, format, values);
    va_end(values);
    return text;
}

const char *mg_words_ranks(struct mg_analysis *analysis, const struct mg_rankset *ranks)
{
    return mg_rankset_phrase(&analysis->arena, ranks);
}

const char *mg_words_place(struct mg_analysis *analysis, uint64_t location)
{
    return mg_locations_phrase(&analysis->arena, &analysis->job->locations, location);
}

static const struct mg_comm *copy_of(struct mg_analysis *analysis, const struct mg_rank *rank,
                                     uint64_t comm_id)
{
    const struct mg_comm *own = mg_rank_comm(rank, comm_id);

    if (own && own->name[0])
        return own;
    const struct mg_job_comm *comm = mg_comms_find(analysis, rank, comm_id);
    return comm && (!own || comm->sample->name[0]) ? comm->sample : own;
}

static const char *name_comm(struct mg_analysis *analysis, const struct mg_comm *comm)
{
    static const char *const nouns[MG_COMM_KINDS] = { "communicator", "intercommunicator", "file",
                                                      "window", "persistent collective" };

    if (!comm)
        return "a communicator that is not on record";
    const char *noun = nouns[comm->kind];
    if (strcmp(comm->name, "MPI_COMM_WORLD") == 0 || strcmp(comm->name, "MPI_COMM_SELF") == 0)
        return comm->name;
    if (comm->name[0])
        return mg_words(analysis, "%s \"%s\"", noun, comm->name);
    if (comm->id == MG_COMM_ID_WORLD)
        return "MPI_COMM_WORLD";
    const char *label = mg_labels_name(analysis, comm);
    if (label)
        return label;
    if (!comm->call)
        return mg_words(analysis, "an unnamed %s", noun);
    if (!comm->site)
        return mg_words(analysis, "a %s from %s", noun, mg_call_name(comm->call));
    return mg_words(analysis, "the %s from %s at %s", noun, mg_call_name(comm->call),
                    mg_words_place(analysis, comm->site));
}

const char *mg_words_comm(struct mg_analysis *analysis, const struct mg_rank *rank,
                          uint64_t comm_id)
{
    return name_comm(analysis, copy_of(analysis, rank, comm_id));
}

static bool have_same_name(const struct mg_comm *a, const struct mg_comm *b)
{
    if (!a || !b || a == b)
        return a == b;
    if (a->kind != b->kind || strcmp(a->name, b->name) != 0)
        return false;
    if (mg_labels_apply_to(a) || mg_labels_apply_to(b))
        return a->id == b->id;
    return a->name[0] || (a->call == b->call && a->site == b->site &&
                          (a->id == MG_COMM_ID_WORLD) == (b->id == MG_COMM_ID_WORLD));
}

bool mg_words_same_comm(struct mg_analysis *analysis, struct mg_operation a, struct mg_operation b)
{
    return have_same_name(copy_of(analysis, a.rank, a.op->comm_id),
                          copy_of(analysis, b.rank, b.op->comm_id));
}

const char *mg_words_collective(struct mg_analysis *analysis, const struct mg_rank *rank,
                                const struct mg_op *op)
{
    const struct mg_comm *comm = copy_of(analysis, rank, op->comm_id);

    if (comm && comm->kind == MG_COMM_PERSISTENT)
        return mg_words(analysis, "start #%" PRIu64 " of %s on %s", op->seq,
                        mg_call_name(comm->call), mg_words_comm(analysis, rank, comm->parent_id));
    if (mg_call_traits(op->call)->call_class == MG_CLASS_GROUP_COMM)
        return mg_call_name(op->call);
    return mg_words(analysis, "%s on %s", mg_phrase_numbered(&analysis->arena, op),
                    name_comm(analysis, comm));
}

bool mg_words_same_collective(struct mg_analysis *analysis, struct mg_operation a,
                              struct mg_operation b)
{
    if (a.op->call != b.op->call || a.op->seq != b.op->seq)
        return false;
    const struct mg_comm *of_a = copy_of(analysis, a.rank, a.op->comm_id);
    const struct mg_comm *of_b = copy_of(analysis, b.rank, b.op->comm_id);
    if (!have_same_name(of_a, of_b))
        return false;
    return !of_a || of_a->kind != MG_COMM_PERSISTENT ||
           (of_a->call == of_b->call && have_same_name(copy_of(analysis, a.rank, of_a->parent_id),
                                                       copy_of(analysis, b.rank, of_b->parent_id)));
}

const char *mg_words_peer(struct mg_analysis *analysis, const struct mg_rank *rank,
                          uint64_t comm_id, int32_t peer)
{
    if (peer < 0)
        return peer == MG_PEER_ANY ? "any rank" : "MPI_PROC_NULL";
    int32_t world_rank = mg_comms_peer_world_rank(analysis, rank, comm_id, peer);
    if (world_rank >= 0)
        return mg_words(analysis, "rank %" PRId32, world_rank);
    const struct mg_comm *own = mg_rank_comm(rank, comm_id);
    if (own && (own->flags & MG_COMM_FOREIGN))
        return mg_words(analysis, "process %" PRId32 " of another job", peer);
    return mg_words(analysis, "member %" PRId32, peer);
}

const char *mg_words_tag(struct mg_analysis *analysis, int32_t tag)
{
    switch (tag) {
    case MG_TAG_ANY:
        return "any tag";
    case MG_TAG_OTHERS:
        return "a tag that is not on record";
    case MG_TAG_WIN_POST:
        return "the notice of MPI_Win_post";
    case MG_TAG_WIN_COMPLETE:
        return "the notice of MPI_Win_complete";
    default:
        return mg_words(analysis, "tag %" PRId32, tag);
    }
}

/* "50 MPI_INTEGER (200 bytes)" */
static const char *name_data(struct mg_analysis *analysis, const struct mg_op *op)
{
    const char *type = mg_basic_type_name(op->basic_type);
    const char *bytes = mg_units_bytes(&analysis->arena, op->bytes);

    if (!op->bytes || (op->flags & MG_OP_UNTYPED))
        return bytes;
    if (!op->elements || op->elements == UINT32_MAX)
        return type ? mg_words(analysis, "%s of %s", bytes, type) : bytes;
    const char *count =
        mg_words(analysis, "%" PRIu32 " %s", op->elements, type ? type : "values of mixed types");
    return strchr(bytes, '(') ? mg_words(analysis, "%s, %s", count, bytes)
                              : mg_words(analysis, "%s (%s)", count, bytes);
}

static const char *collective_arguments(struct mg_analysis *analysis, const struct mg_op *op)
{
    const char *text = "", *reduction = mg_reduction_name(op->reduction);

    if (op->peer >= 0)
        text = mg_words(analysis, ", root %" PRId32, op->peer);
    if (reduction)
        text = mg_words(analysis, "%s, %s", text, reduction);
    if (op->bytes && !(op->flags & MG_OP_UNSIZED))
        text = mg_words(analysis, "%s, %s", text, name_data(analysis, op));
    return text;
}

const char *mg_words_call(struct mg_analysis *analysis, const struct mg_rank *rank,
                          const struct mg_op *op)
{
    const char *name = mg_call_name(op->call);

    if (mg_op_is_collective(op->kind))
        return mg_words(analysis, "%s%s", mg_words_collective(analysis, rank, op),
                        collective_arguments(analysis, op));
    if (!copy_of(analysis, rank, op->comm_id))
        return name;
    const char *comm = mg_words_comm(analysis, rank, op->comm_id);
    const char *peer = mg_words_peer(analysis, rank, op->comm_id, op->peer);
    if (op->kind == MG_OP_LOCK && op->peer >= 0)
        return mg_words(analysis, "%s for %s on %s", name, peer, comm);
    if (op->tag >= MG_TAG_ANY && mg_op_is_send(op->kind))
        return mg_words(analysis, "%s to %s, %s, %s, on %s", name, peer,
                        mg_words_tag(analysis, op->tag),
                        mg_units_bytes(&analysis->arena, op->bytes), comm);
    if (op->tag >= MG_TAG_ANY && (op->kind == MG_OP_RECV || op->kind == MG_OP_PROBE))
        return mg_words(analysis, "%s from %s, %s, on %s", name, peer,
                        mg_words_tag(analysis, op->tag), comm);
    return mg_words(analysis, "%s on %s", name, comm);
}

static bool have_same_peer(struct mg_analysis *analysis, struct mg_operation a,
                           struct mg_operation b)
{
    int32_t of_a = mg_comms_peer_world_rank(analysis, a.rank, a.op->comm_id, a.op->peer);
    int32_t of_b = mg_comms_peer_world_rank(analysis, b.rank, b.op->comm_id, b.op->peer);

    return of_a == of_b && (of_a >= 0 || a.op->peer == b.op->peer);
}

static bool have_same_arguments(const struct mg_op *a, const struct mg_op *b)
{
    if ((a->peer != b->peer && (a->peer >= 0 || b->peer >= 0)) || a->reduction != b->reduction ||
        ((a->flags ^ b->flags) & MG_OP_UNSIZED))
        return false;
    return (a->flags & MG_OP_UNSIZED) || mg_words_same_value(a, b, MG_ASPECT_SIZE);
}

bool mg_words_same_call(struct mg_analysis *analysis, struct mg_operation a, struct mg_operation b)
{
    bool collective = mg_op_is_collective(a.op->kind);

    if (collective || mg_op_is_collective(b.op->kind))
        return collective == mg_op_is_collective(b.op->kind) && have_same_arguments(a.op, b.op) &&
               mg_words_same_collective(analysis, a, b);
    if (a.op->call != b.op->call || a.op->kind != b.op->kind)
        return false;
    if (!a.op->comm_id && !b.op->comm_id)
        return true;
    return a.op->tag == b.op->tag && (a.op->bytes == b.op->bytes || !mg_op_is_send(a.op->kind)) &&
           have_same_peer(analysis, a, b) && mg_words_same_comm(analysis, a, b);
}

const char *mg_words_holding(const struct mg_op *epoch)
{
    return epoch->flags & MG_OP_ACQUIRED ? "holds" : "has taken and not released";
}

static const char *name_lock(struct mg_analysis *analysis, const struct mg_rank *rank,
                             const struct mg_need *need, const char *comm)
{
    const struct mg_op *op = need->op;
    int32_t target = op->peer == MG_PEER_ANY && need->held ? need->held->peer : op->peer;
    const char *lock = mg_words(analysis, "the lock on %s's part of %s",
                                mg_words_peer(analysis, rank, op->comm_id, target), comm);

    if (!need->held)
        return lock;
    return mg_words(analysis, "%s, which rank %" PRId32 " %s", lock, need->rank->world_rank,
                    mg_words_holding(need->held));
}

const char *mg_words_need(struct mg_analysis *analysis, const struct mg_rank *rank,
                          const struct mg_need *need)
{
    const struct mg_op *op = need->op;

    if (mg_op_is_collective(op->kind))
        return mg_words_collective(analysis, rank, op);
    if (need->whom == MG_WHOM_UNRECORDED || !op->comm_id)
        return op->flags & MG_OP_UNKNOWN_REQUEST ? "a request that is not on record"
                                                 : mg_call_name(op->call);
    const char *comm = mg_words_comm(analysis, rank, op->comm_id);
    const char *peer = mg_words_peer(analysis, rank, op->comm_id, op->peer);
    const char *tag = mg_words_tag(analysis, op->tag);
    if (op->kind == MG_OP_LOCK)
        return name_lock(analysis, rank, need, comm);
    if (op->kind == MG_OP_OTHER && need->comm && need->comm->sample->kind == MG_COMM_WINDOW)
        return mg_words(analysis, "%s to serve its %s on %s", peer, mg_call_name(op->call), comm);
    if (op->kind == MG_OP_OTHER)
        return mg_words(analysis, "%s to lead the other group with %s on %s", peer, tag, comm);
    if (op->flags & MG_OP_UNREADY)
        return mg_words(analysis, "its own MPI_Pready on a partitioned send to %s with %s", peer,
                        tag);
    if (op->tag == MG_TAG_WIN_POST || op->tag == MG_TAG_WIN_COMPLETE)
        return mg_words(analysis, "%s to call %s on %s", peer,
                        op->tag == MG_TAG_WIN_POST ? "MPI_Win_post" : "MPI_Win_complete", comm);
    if (mg_op_is_send(op->kind))
        return mg_words(analysis, "%s to receive its message with %s on %s", peer, tag, comm);
    return mg_words(analysis, "a %smessage from %s with %s on %s",
                    op->flags & MG_OP_PARTITIONED ? "partitioned " : "", peer, tag, comm);
}

const char *mg_words_state(struct mg_analysis *analysis, const struct mg_rank *rank,
                           const struct mg_thread *thread, bool with_number)
{
    bool in_mpi = thread && thread->activity != MG_ACTIVITY_OUTSIDE;
    const char *wait = in_mpi ? mg_phrase_wait(&analysis->arena, thread, with_number) : NULL;

    if (rank->phase == MG_PHASE_FINALIZED && rank->life != MG_LIFE_STOPPED && !in_mpi)
        return "past MPI_Finalize";
    if (!mg_analysis_is_running(analysis, rank)) {
        const char *life = mg_phrase_not_running(rank);
        return wait ? mg_words(analysis, "%s %s", life, wait) : life;
    }
    if (wait)
        return wait;
    if (thread && thread->doing)
        return thread->doing;
    return rank->phase == MG_PHASE_BEFORE_INIT ? "before MPI_Init" : MG_PHRASE_OUTSIDE_MPI;
}

const char *mg_words_value(struct mg_analysis *analysis, const struct mg_op *op,
                           enum mg_aspect aspect)
{
    const char *reduction = mg_reduction_name(op->reduction);

    switch (aspect) {
    case MG_ASPECT_CALL:
        return mg_call_name(op->call);
    case MG_ASPECT_ROOT:
        return mg_words(analysis, "root %" PRId32, op->peer);
    case MG_ASPECT_REDUCTION:
        return reduction ? reduction : "no reduction";
    default:
        return name_data(analysis, op);
    }
}

bool mg_words_same_value(const struct mg_op *a, const struct mg_op *b, enum mg_aspect aspect)
{
    switch (aspect) {
    case MG_ASPECT_CALL:
        return a->call == b->call;
    case MG_ASPECT_ROOT:
        return a->peer == b->peer;
    case MG_ASPECT_REDUCTION:
        return a->reduction == b->reduction;
    default:
        if (a->bytes != b->bytes || !a->bytes)
            return a->bytes == b->bytes;
        if ((a->flags | b->flags) & MG_OP_UNTYPED)
            return a->flags & b->flags & MG_OP_UNTYPED;
        return a->elements == b->elements && a->basic_type == b->basic_type;
    }
}

const char *mg_words_side(struct mg_analysis *analysis, const struct mg_side *side,
                          enum mg_aspect aspect)
{
    const char *verb = aspect == MG_ASPECT_CALL ? mg_phrase_agree(&side->ranks, "calls", "call")
                                                : mg_phrase_agree(&side->ranks, "passes", "pass");

    return mg_words(analysis, "%s %s %s", mg_words_ranks(analysis, &side->ranks), verb,
                    mg_words_value(analysis, side->op, aspect));
}

const char *mg_words_disagreement(struct mg_analysis *analysis, const struct mg_disagreement *found)
{
    const struct mg_side *few = &found->sides[!found->tie], *many = &found->sides[found->tie];
    const char *first = mg_words_side(analysis, few, found->aspect);
    const char *second = mg_words_side(analysis, many, found->aspect);

    if (found->aspect == MG_ASPECT_CALL)
        return mg_words(analysis, "%s as collective #%" PRIu64 " on %s, but %s", first, found->seq,
                        mg_words_comm(analysis, few->first, found->comm->sample->id), second);
    return mg_words(analysis, "%s to %s, but %s", first,
                    mg_words_collective(analysis, few->first, few->op), second);
}
