/* Notices a rank whose MPI calls involve nobody else. Monitor or offline.

   A rank may poll its own window for ever, while the update that it waits for is stuck behind it.
   In each snapshot all its recent calls are then on itself. Between snapshots, its counts show that
   it has made no collective and exchanged no message with another rank. */
#include "sampler/own_calls.h"

#include "calls/calls.h"
#include "sampler/motion.h"
#include "snapshot/model/clues.h"

static bool has_one_member(const struct mg_comm *comm)
{
    return comm->size == 1 && comm->kind != MG_COMM_INTER && comm->kind != MG_COMM_FILE;
}

static bool is_self(const struct mg_comm *comm, int32_t peer)
{
    return comm && comm->kind != MG_COMM_INTER && peer == comm->comm_rank;
}

static bool is_on_self(const struct mg_rank *rank, const struct mg_op *op)
{
    const struct mg_comm *comm = mg_rank_comm(rank, op->comm_id);

    return comm &&
           (has_one_member(comm) || (!mg_op_is_collective(op->kind) && is_self(comm, op->peer)));
}

/* It only completes what other calls have begun. */
static bool starts_nothing(const struct mg_rank *rank, const struct mg_op *op)
{
    const struct mg_comm *comm = mg_rank_comm(rank, op->comm_id);

    return op->comm_id
               ? comm && comm->kind == MG_COMM_WINDOW && op->kind == MG_OP_OTHER && op->peer < 0
               : op->kind == MG_OP_WAIT_ALL || op->kind == MG_OP_WAIT_ANY;
}

/* The call that stands for the thread's latest ones, if none of those involves another rank. The
   ring keeps old collectives, which lie before the oldest of the other calls. */
static const struct mg_op *find_own_call(const struct mg_rank *rank, const struct mg_thread *thread)
{
    enum { ENOUGH_CALLS = MG_RECORD_RING / 2 };
    const struct mg_op *example = NULL;

    if (thread->recent.count < ENOUGH_CALLS)
        return NULL;
    for (size_t i = thread->recent.count - ENOUGH_CALLS; i < thread->recent.count; i++) {
        const struct mg_op *op = &thread->recent.items[i];
        if (is_on_self(rank, op))
            example = !example || op->site < example->site ? op : example;
        else if (!starts_nothing(rank, op))
            return NULL;
    }
    return example;
}

static uint64_t hash_dealings(const struct mg_rank *rank)
{
    uint64_t sum = 0;

    MG_EACH (comm, rank->comms)
        sum += has_one_member(comm) ? 0 : mg_hash_extend(comm->id, comm->digest.seq);
    MG_EACH (channel, rank->channels)
        if (!is_self(mg_rank_comm(rank, channel->comm_id), mg_rank_channel_peer(rank, channel)))
            sum += channel->count;
    return sum | 1;
}

void mg_own_calls_review(struct mg_own_calls *seen, struct mg_job *job, struct mg_rank *rank,
                         uint64_t now_ms)
{
    struct mg_thread *thread = rank->threads.count == 1 ? rank->threads.items : NULL;
    bool moves = thread && rank->life == MG_LIFE_ALIVE && thread->still_ms < MG_STEADY_MS;
    const struct mg_op *example = moves ? find_own_call(rank, thread) : NULL;

    /* Of a thread that moves fast, a copy may have caught too few calls to tell. */
    if (!example && moves && thread->recent.count < MG_RECORD_RING / 2)
        return;
    uint64_t dealings = example ? 2 * hash_dealings(rank) : 0;
    if (!dealings || dealings != seen->dealings)
        *seen = (struct mg_own_calls){ dealings, now_ms };
    if (!example || now_ms - seen->since_ms < MG_STEADY_MS)
        return;
    thread->activity = MG_ACTIVITY_OUTSIDE;
    rank->still_ms = thread->still_ms = now_ms - seen->since_ms;
    mg_clues_add(job, rank, MG_CLUE_OWN_CALLS, example->site,
                 mg_arena_printf(&job->arena,
                                 "the latest MPI calls involve no other rank, such as %s",
                                 mg_call_name(example->call)),
                 "such calls need not make progress for others; MPI_Iprobe in the loop would")
        ->call = example->call;
}
