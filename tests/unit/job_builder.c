/* Plays MPI calls into a snapshot. See job_builder.h. */
#include "job_builder.h"

#include "base/hash.h"
#include "calls/calls.h"
#include "calls/predefined.h"
#include "snapshot/file/file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_PID = 4409, STEADY_MS = 1000, MARK_PERIOD = 64, INT_SIGNATURE = 7 };
enum { MOST_SEED_RANKS = 16 };

struct mg_rank *build_rank(struct mg_job *job, int32_t world_rank)
{
    return job->ranks.items + (mg_job_rank(job, world_rank) - job->ranks.items);
}

struct mg_comm *build_rank_comm(struct mg_job *job, int32_t world_rank, uint64_t comm_id)
{
    MG_EACH (comm, build_rank(job, world_rank)->comms)
        if (comm->id == comm_id)
            return comm;
    return NULL;
}

static struct mg_thread *newest_thread(struct mg_rank *rank)
{
    return &rank->threads.items[rank->threads.count - 1];
}

struct mg_thread *build_thread(struct mg_job *job, int32_t world_rank)
{
    struct mg_rank *rank = build_rank(job, world_rank);
    struct mg_thread *thread = MG_PUSH(&job->arena, rank->threads);

    thread->tid = (uint32_t)rank->process.pid + 1000 * (uint32_t)(rank->threads.count - 1);
    thread->still_ms = rank->still_ms;
    return thread;
}

static void add_rank(struct mg_job *job, int32_t world_rank)
{
    struct mg_rank *rank = &job->ranks.items[world_rank];

    rank->steady = true;
    rank->still_ms = BUILD_STILL_MS;
    rank->phase = MG_PHASE_RUNNING;
    rank->process.pid = FIRST_PID + world_rank;
    rank->process.wait_status = -1;
    build_thread(job, world_rank)->progress = 2;
    *MG_PUSH(&job->arena, rank->runs) = (struct mg_run){ 0, 1, job->world_size };
    *MG_PUSH(&job->arena, rank->comms) = (struct mg_comm){ .id = MG_COMM_ID_WORLD,
                                                           .comm_rank = world_rank,
                                                           .size = job->world_size,
                                                           .members = { 0, 1 },
                                                           .name = "MPI_COMM_WORLD" };
}

struct mg_job *build_job(int32_t world_size)
{
    struct mg_job *job = calloc(1, sizeof *job);

    if (!job)
        abort();
    job->id = "81723";
    job->world_size = world_size;
    job->timeout_ms = BUILD_TIMEOUT_MS;
    MG_PUSH(&job->arena, job->hosts)->name = "node07";
    for (int32_t world_rank = 0; world_rank < world_size; world_rank++)
        MG_PUSH(&job->arena, job->ranks)->world_rank = world_rank;
    for (int32_t world_rank = 0; world_rank < world_size; world_rank++)
        add_rank(job, world_rank);
    return job;
}

/* The tests' scenes reach every rule of the analyses, so scripts/fuzz starts from them. */
static void save_as_seed(const struct mg_job *job, const char *folder)
{
    static unsigned saved;
    struct mg_arena arena = { 0 };
    FILE *out = fopen(
        mg_arena_printf(&arena, "%s/%s-%u", folder, program_invocation_short_name, saved++), "we");

    if (!out || !mg_snapshot_write(out, job) || fclose(out) != 0) {
        perror(folder);
        exit(1);
    }
    mg_arena_free(&arena);
}

void build_free(struct mg_job *job)
{
    const char *seeds = getenv("MG_FUZZ_SEEDS");

    if (seeds && job->world_size <= MOST_SEED_RANKS)
        save_as_seed(job, seeds);
    mg_arena_free(&job->arena);
    free(job);
}

uint64_t build_line(struct mg_job *job, const char *function, const char *file, uint32_t line)
{
    uint64_t id = mg_hash_bytes(line, file, strlen(file)) | 1;
    struct mg_location *location = mg_locations_intern(&job->arena, &job->locations, id);

    if (!location->sources.count) {
        location->module = "/opt/app";
        location->offset = 0x1000 + 16 * (uint64_t)line;
        location->owner = MG_OWNER_APPLICATION;
        *MG_PUSH(&job->arena, location->sources) = (struct mg_source){ function, file, line };
    }
    return id;
}

void build_forget(struct mg_job *job, int32_t world_rank)
{
    struct mg_rank *rank = build_rank(job, world_rank);

    job->ranks.count--;
    memmove(rank, rank + 1, (size_t)(job->ranks.items + job->ranks.count - rank) * sizeof *rank);
}

void build_still(struct mg_job *job, int32_t world_rank, uint64_t still_ms)
{
    struct mg_rank *rank = build_rank(job, world_rank);

    rank->still_ms = still_ms;
    rank->steady = still_ms >= STEADY_MS;
    MG_EACH (thread, rank->threads)
        thread->still_ms = still_ms;
}

static struct mg_runs add_runs(struct mg_job *job, struct mg_rank *rank, const int32_t *members,
                               int32_t size)
{
    struct mg_runs runs = { .start = (uint32_t)rank->runs.count };

    for (int32_t i = 0; i < size; runs.count++) {
        struct mg_run run = { members[i], i + 1 < size ? members[i + 1] - members[i] : 1, 0 };
        for (; i < size && members[i] == run.first + run.count * run.stride; i++)
            run.count++;
        *MG_PUSH(&job->arena, rank->runs) = run;
    }
    return runs;
}

struct mg_comm *build_join(struct mg_job *job, int32_t world_rank, uint64_t comm_id,
                           const int32_t *members, int32_t size)
{
    struct mg_rank *rank = build_rank(job, world_rank);
    struct mg_comm *comm = MG_PUSH(&job->arena, rank->comms);

    comm->id = comm_id;
    comm->size = size;
    comm->call = MG_CALL_Comm_split;
    comm->members = add_runs(job, rank, members, size);
    while (members[comm->comm_rank] != world_rank)
        comm->comm_rank++;
    return comm;
}

void build_comm(struct mg_job *job, uint64_t comm_id, enum mg_comm_kind kind, const char *name,
                const int32_t *members, int32_t size)
{
    for (int32_t i = 0; i < size; i++) {
        struct mg_comm *comm = build_join(job, members[i], comm_id, members, size);
        comm->kind = (uint8_t)kind;
        snprintf(comm->name, sizeof comm->name, "%s", name);
    }
}

static void add_side(struct mg_job *job, uint64_t comm_id, const int32_t *local, int32_t size,
                     const int32_t *remote, int32_t remote_size)
{
    for (int32_t i = 0; i < size; i++) {
        struct mg_comm *comm = build_join(job, local[i], comm_id, local, size);
        comm->kind = MG_COMM_INTER;
        comm->call = MG_CALL_Intercomm_create;
        comm->remote_size = remote_size;
        comm->remote_members = add_runs(job, build_rank(job, local[i]), remote, remote_size);
    }
}

void build_intercomm(struct mg_job *job, uint64_t comm_id, const int32_t *left, int32_t left_size,
                     const int32_t *right, int32_t right_size)
{
    add_side(job, comm_id, left, left_size, right, right_size);
    add_side(job, comm_id, right, right_size, left, left_size);
}

struct mg_op plain_op(uint16_t call, enum mg_op_kind kind, uint64_t site)
{
    return (
        struct mg_op){ .site = site, .peer = MG_PEER_NONE, .call = call, .kind = (uint8_t)kind };
}

struct mg_op collective_op(uint16_t call, enum mg_op_kind kind, uint64_t comm_id, uint64_t site)
{
    struct mg_op op = plain_op(call, kind, site);

    op.comm_id = comm_id;
    op.bytes = sizeof(int32_t);
    op.elements = 1;
    op.signature = INT_SIGNATURE;
    op.basic_type = MG_BASIC_INT;
    return op;
}

struct mg_op barrier_op(uint64_t comm_id, uint64_t site)
{
    struct mg_op op = plain_op(MG_CALL_Barrier, MG_OP_COLL_ALL, site);

    op.comm_id = comm_id;
    op.flags = MG_OP_UNSIZED;
    return op;
}

struct mg_op allreduce_op(uint64_t comm_id, uint64_t site)
{
    struct mg_op op = collective_op(MG_CALL_Allreduce, MG_OP_COLL_ALL, comm_id, site);

    op.reduction = MG_REDUCTION_SUM;
    return op;
}

struct mg_op bcast_op(uint64_t comm_id, int32_t root, uint64_t site)
{
    struct mg_op op = collective_op(MG_CALL_Bcast, MG_OP_COLL_FROM_ROOT, comm_id, site);

    op.peer = root;
    return op;
}

struct mg_op send_op(uint64_t comm_id, int32_t peer, int32_t tag, uint64_t site)
{
    struct mg_op op = collective_op(MG_CALL_Send, MG_OP_SEND, comm_id, site);

    op.peer = peer;
    op.tag = tag;
    return op;
}

struct mg_op recv_op(uint64_t comm_id, int32_t peer, int32_t tag, uint64_t site)
{
    struct mg_op op = send_op(comm_id, peer, tag, site);

    op.call = MG_CALL_Recv;
    op.kind = MG_OP_RECV;
    return op;
}

static struct mg_channel *find_channel(struct mg_rank *rank, const struct mg_op *op, int32_t tag,
                                       enum mg_channel_kind kind)
{
    MG_EACH (channel, rank->channels)
        if (channel->comm_id == op->comm_id && channel->peer == op->peer && channel->tag == tag &&
            channel->kind == kind)
            return channel;
    return NULL;
}

static struct mg_channel *count_message(struct mg_job *job, struct mg_rank *rank,
                                        const struct mg_op *op, enum mg_channel_kind kind)
{
    int32_t tag = op->tag;

    if (op->flags & MG_OP_PARTITIONED)
        kind += MG_CHANNEL_PARTITIONED_SENT;
    if ((rank->gaps & MG_GAP_CHANNELS) && !find_channel(rank, op, tag, kind))
        tag = MG_TAG_OTHERS;
    struct mg_channel *found = find_channel(rank, op, tag, kind);
    if (!found) {
        found = MG_PUSH(&job->arena, rank->channels);
        *found = (struct mg_channel){
            .comm_id = op->comm_id, .peer = op->peer, .tag = tag, .kind = (uint8_t)kind
        };
    }
    found->count++;
    return found;
}

static void count_send(struct mg_job *job, struct mg_rank *rank, struct mg_op *op)
{
    struct mg_channel *channel = count_message(job, rank, op, MG_CHANNEL_SENT);

    op->seq = channel->count;
    channel->last_bytes = op->bytes;
    channel->last_site = op->site;
    channel->last_call = op->call;
}

void build_received(struct mg_job *job, int32_t world_rank, const struct mg_op *as_matched)
{
    count_message(job, build_rank(job, world_rank), as_matched, MG_CHANNEL_RECEIVED);
}

static void add_to_site_total(struct mg_job *job, struct mg_rank *rank, const struct mg_op *op,
                              uint64_t share)
{
    struct mg_site_total *found = NULL;

    MG_EACH (site_total, rank->site_totals)
        if (site_total->comm_id == op->comm_id && site_total->site == op->site &&
            site_total->call == op->call && site_total->reduction == op->reduction)
            found = site_total;
    if (!found) {
        found = MG_PUSH(&job->arena, rank->site_totals);
        *found = (struct mg_site_total){ .comm_id = op->comm_id,
                                         .site = op->site,
                                         .first_seq = op->seq,
                                         .call = op->call,
                                         .reduction = op->reduction };
    }
    found->count++;
    found->last_seq = op->seq;
    found->digest += share;
    found->last_bytes = op->bytes;
    found->last_root = op->peer;
    found->last_basic_type = op->basic_type;
}

static void count_collective(struct mg_job *job, struct mg_rank *rank, struct mg_op *op)
{
    struct mg_comm *comm = build_rank_comm(job, rank->world_rank, op->comm_id);
    struct mg_digest *digest = &comm->digest;
    uint64_t before = digest->operation + digest->size + digest->type;

    op->seq = ++digest->seq;
    uint64_t call = mg_hash_extend(op->seq, op->call);
    if (comm->kind == MG_COMM_INTER || op->kind == MG_OP_COLL_NEIGHBOURS) {
        digest->operation += call;
    } else {
        digest->operation += mg_hash_extend(call, (uint64_t)op->peer << 8 | op->reduction);
        if (!(op->flags & MG_OP_UNSIZED))
            digest->size += mg_hash_extend(op->seq, op->bytes);
        if (op->flags & MG_OP_UNTYPED)
            digest->untyped += mg_hash_word(op->seq);
        else if (!(op->flags & MG_OP_UNSIZED))
            digest->type += mg_hash_extend(op->seq, op->signature);
    }
    if (op->seq % MARK_PERIOD == 0)
        comm->marks[0] = *digest;
    add_to_site_total(job, rank, op, digest->operation + digest->size + digest->type - before);
}

/* Collectives and other calls each have a ring of their own. */
static void remember(struct mg_job *job, struct mg_thread *thread, const struct mg_op *op)
{
    struct mg_op *oldest = NULL;
    size_t alike = 0;

    MG_EACH (old, thread->recent)
        if (mg_op_is_collective(old->kind) == mg_op_is_collective(op->kind) && alike++ == 0)
            oldest = old;
    if (alike == MG_RECORD_RING) {
        thread->recent.count--;
        memmove(oldest, oldest + 1,
                (size_t)(thread->recent.items + thread->recent.count - oldest) * sizeof *oldest);
    }
    *MG_PUSH(&job->arena, thread->recent) = *op;
}

static void add_to_trail(struct mg_job *job, struct mg_rank *rank, const struct mg_op *op)
{
    if (rank->threads.count > 1 || op->kind < MG_OP_SEND)
        return;
    if (rank->trail.count == MG_TRAIL_STEPS)
        memmove(rank->trail.items, rank->trail.items + 1,
                --rank->trail.count * sizeof(struct mg_step));
    *MG_PUSH(&job->arena, rank->trail) = mg_step_of(op);
}

void build_enter(struct mg_job *job, int32_t world_rank, struct mg_op op)
{
    struct mg_rank *rank = build_rank(job, world_rank);
    struct mg_thread *thread = newest_thread(rank);

    op.order = ++thread->progress;
    if (mg_op_is_collective(op.kind))
        count_collective(job, rank, &op);
    else if (mg_op_is_send(op.kind) && op.peer >= 0 && !(op.flags & MG_OP_UNREADY))
        count_send(job, rank, &op);
    thread->activity = MG_ACTIVITY_IN_CALL;
    thread->call = op;
    thread->missed.count = 0;
    remember(job, thread, &op);
    add_to_trail(job, rank, &op);
}

void build_second(struct mg_job *job, int32_t world_rank, struct mg_op op)
{
    struct mg_thread *thread = newest_thread(build_rank(job, world_rank));

    op.order = thread->call.order;
    op.call = thread->call.call;
    thread->second = op;
    add_to_trail(job, build_rank(job, world_rank), &op);
}

void build_leave(struct mg_job *job, int32_t world_rank)
{
    struct mg_thread *thread = newest_thread(build_rank(job, world_rank));

    thread->progress++;
    thread->activity = MG_ACTIVITY_OUTSIDE;
    thread->second = (struct mg_op){ 0 };
}

void build_call(struct mg_job *job, int32_t world_rank, struct mg_op op)
{
    build_enter(job, world_rank, op);
    if (op.kind == MG_OP_RECV && op.peer >= 0 && op.tag != MG_TAG_ANY)
        build_received(job, world_rank, &op);
    build_leave(job, world_rank);
}

struct mg_request *build_post(struct mg_job *job, int32_t world_rank, struct mg_op op)
{
    struct mg_rank *rank = build_rank(job, world_rank);

    build_enter(job, world_rank, op);
    build_leave(job, world_rank);
    uint64_t posted = 0;
    MG_EACH (thread, rank->threads)
        posted += thread->progress;
    struct mg_request *request = MG_PUSH(&job->arena, rank->requests);
    *request = (struct mg_request){ newest_thread(rank)->call, posted, -1 };
    return request;
}

static void await_all(struct mg_rank *rank)
{
    MG_EACH (request, rank->requests)
        if (request->op.kind != MG_OP_LOCK && request->awaited_by < 0)
            request->awaited_by = (int32_t)rank->threads.count - 1;
}

void build_wait(struct mg_job *job, int32_t world_rank, enum mg_op_kind kind, uint64_t site)
{
    uint16_t call = kind == MG_OP_WAIT_ALL ? MG_CALL_Waitall : MG_CALL_Waitany;

    build_enter(job, world_rank, plain_op(call, kind, site));
    await_all(build_rank(job, world_rank));
}

void build_poll(struct mg_job *job, int32_t world_rank, struct mg_op op)
{
    struct mg_rank *rank = build_rank(job, world_rank);
    struct mg_thread *thread = newest_thread(rank);

    op.order = thread->progress;
    thread->activity = MG_ACTIVITY_POLLING;
    *MG_PUSH(&job->arena, thread->missed) = op;
    if (op.kind == MG_OP_WAIT_ALL || op.kind == MG_OP_WAIT_ANY)
        await_all(rank);
}

void build_finalize(struct mg_job *job, int32_t world_rank, uint64_t site)
{
    build_enter(job, world_rank, plain_op(MG_CALL_Finalize, MG_OP_FINALIZE, site));
    build_rank(job, world_rank)->phase = MG_PHASE_FINALIZING;
}
