/* The benchmark's three hangs:

   missing  One rank computes while all others wait in MPI_Allreduce.
   ring     Every rank is in a large MPI_Send to the next.
   halo     Every step receives from six neighbours with MPI_Irecv and MPI_Waitall, and sends them
            small messages. One rank computes, and each other has come as far as its distance from
            that one allows. */
#include "scale_shapes.h"

#include "base/hash.h"
#include "record/calls.h"
#include "record/predefined.h"

#include <stdlib.h>

enum { STEPS = 1000, STILL_MS = 600 * 1000, TIMEOUT_MS = 300 * 1000, FACES = 6 };
enum { LINE_REDUCE = 40, LINE_SEND = 52, LINE_RECEIVE = 57, LINE_WAIT = 63, LINE_COMPUTE = 88 };

static int32_t culprit_of(struct grid grid)
{
    return grid_ranks(grid) / 4 * 3 + 5;
}

static uint64_t location_of(uint32_t line)
{
    return mg_hash_word(line);
}

static void add_locations(struct mg_job *job)
{
    static const uint32_t lines[] = { LINE_REDUCE, LINE_SEND, LINE_RECEIVE, LINE_WAIT,
                                      LINE_COMPUTE };

    for (size_t i = 0; i < MG_LENGTH(lines); i++) {
        struct mg_location *location =
            mg_locations_intern(&job->arena, &job->locations, location_of(lines[i]));
        location->module = "/opt/solver";
        location->offset = 64 * (uint64_t)lines[i];
        *MG_PUSH(&job->arena, location->sources) =
            (struct mg_source){ "step", "solver.c", lines[i] };
    }
}

static struct mg_op make_op(uint16_t call, enum mg_op_kind kind, uint32_t line)
{
    return (struct mg_op){ .site = location_of(line),
                           .comm_id = MG_COMM_ID_WORLD,
                           .bytes = sizeof(double),
                           .elements = 1,
                           .peer = MG_PEER_NONE,
                           .call = call,
                           .kind = (uint8_t)kind,
                           .basic_type = MG_BASIC_DOUBLE };
}

static void enter(struct mg_job *job, struct mg_rank *rank, struct mg_op op)
{
    struct mg_thread *thread = rank->threads.items;

    thread->progress = op.order = (thread->progress + 1) | 1;
    thread->activity = MG_ACTIVITY_IN_CALL;
    thread->call = *MG_PUSH(&job->arena, thread->recent) = op;
}

static void go_computing(struct mg_job *job, struct mg_rank *rank)
{
    struct mg_thread *thread = rank->threads.items;

    thread->progress++;
    thread->activity = MG_ACTIVITY_OUTSIDE;
    thread->doing = "computing";
    *MG_PUSH(&job->arena, thread->stack.frames) = location_of(LINE_COMPUTE);
}

/* Leaves the rank inside the last of them. */
static void reduce(struct mg_job *job, struct mg_rank *rank, uint64_t count)
{
    struct mg_op op = make_op(MG_CALL_Allreduce, MG_OP_COLL_ALL, LINE_REDUCE);

    op.reduction = MG_REDUCTION_SUM;
    for (op.seq = count - MG_RECORD_RING + 1; op.seq <= count; op.seq++)
        enter(job, rank, op);
    rank->comms.items[0].digest =
        (struct mg_digest){ count, mg_hash_word(count), count, count, 0, 0 };
    *MG_PUSH(&job->arena, rank->tallies) = (struct mg_tally){ .comm_id = op.comm_id,
                                                              .site = op.site,
                                                              .count = count,
                                                              .first_seq = 1,
                                                              .last_seq = count,
                                                              .call = op.call };
}

static void add_channel(struct mg_job *job, struct mg_rank *rank, const struct mg_op *op,
                        uint64_t count)
{
    bool sent = mg_op_is_send(op->kind);

    *MG_PUSH(&job->arena, rank->channels) =
        (struct mg_channel){ .comm_id = op->comm_id,
                             .peer = op->peer,
                             .tag = op->tag,
                             .count = count,
                             .last_bytes = op->bytes,
                             .last_site = op->site,
                             .last_call = op->call,
                             .kind = sent ? MG_CHANNEL_SENT : MG_CHANNEL_RECEIVED };
}

static void fill_ring(struct mg_job *job, struct mg_rank *rank)
{
    struct mg_op send = make_op(MG_CALL_Send, MG_OP_SEND, LINE_SEND);
    struct mg_op receive = make_op(MG_CALL_Recv, MG_OP_RECV, LINE_RECEIVE);

    send.peer = (rank->world_rank + 1) % job->world_size;
    send.seq = STEPS + 1;
    send.bytes = 4 << 20;
    receive.peer = (rank->world_rank + job->world_size - 1) % job->world_size;
    add_channel(job, rank, &send, send.seq);
    add_channel(job, rank, &receive, STEPS);
    enter(job, rank, send);
}

static void fill_halo(struct mg_job *job, struct mg_rank *rank, struct grid grid)
{
    const int32_t sizes[3] = { RANKS_PER_HOST, grid.rows, grid.planes };
    uint64_t distance = 0;

    for (int32_t axis = 0, stride = 1; axis < 3; stride *= sizes[axis++]) {
        int32_t apart =
            abs(rank->world_rank / stride % sizes[axis] - culprit_of(grid) / stride % sizes[axis]);
        distance += (uint64_t)(apart < sizes[axis] - apart ? apart : sizes[axis] - apart);
    }
    for (int32_t face = 0, stride = 1; face < FACES;
         stride *= face % 2 ? sizes[face / 2] : 1, face++) {
        int32_t size = sizes[face / 2], at = rank->world_rank / stride % size;
        struct mg_op send = make_op(MG_CALL_Isend, MG_OP_SEND, LINE_SEND);
        struct mg_op receive = make_op(MG_CALL_Irecv, MG_OP_RECV, LINE_RECEIVE);
        send.peer = rank->world_rank + ((at + (face % 2 ? 1 : size - 1)) % size - at) * stride;
        send.tag = face;
        receive.peer = send.peer;
        receive.tag = face ^ 1;
        add_channel(job, rank, &send, STEPS + distance);
        add_channel(job, rank, &receive, STEPS + distance - (distance > 0));
        if (distance)
            *MG_PUSH(&job->arena, rank->requests) =
                (struct mg_request){ receive, (uint64_t)face, 0 };
    }
    enter(job, rank,
          (struct mg_op){
              .site = location_of(LINE_WAIT), .call = MG_CALL_Waitall, .kind = MG_OP_WAIT_ALL });
}

static void fill_rank(struct mg_job *job, struct mg_rank *rank, enum shape shape, struct grid grid)
{
    bool is_culprit = shape != SHAPE_RING && rank->world_rank == culprit_of(grid);

    rank->steady = true;
    rank->still_ms = STILL_MS;
    rank->phase = MG_PHASE_RUNNING;
    rank->process =
        (struct mg_process){ .pid = 4000 + rank->world_rank % RANKS_PER_HOST, .wait_status = -1 };
    *MG_PUSH(&job->arena, rank->threads) =
        (struct mg_thread){ .tid = (uint32_t)rank->process.pid, .still_ms = STILL_MS };
    *MG_PUSH(&job->arena, rank->runs) = (struct mg_run){ 0, 1, job->world_size };
    *MG_PUSH(&job->arena, rank->comms) = (struct mg_comm){ .id = MG_COMM_ID_WORLD,
                                                           .comm_rank = rank->world_rank,
                                                           .size = job->world_size,
                                                           .members = { 0, 1 },
                                                           .name = "MPI_COMM_WORLD" };
    reduce(job, rank, STEPS + (shape == SHAPE_MISSING && !is_culprit));
    if (shape == SHAPE_RING)
        fill_ring(job, rank);
    if (shape == SHAPE_HALO)
        fill_halo(job, rank, grid);
    if (is_culprit)
        go_computing(job, rank);
}

void shape_fill_host(struct mg_job *job, enum shape shape, struct grid grid, int32_t host)
{
    job->id = "81723";
    job->world_size = grid_ranks(grid);
    job->timeout_ms = TIMEOUT_MS;
    MG_PUSH(&job->arena, job->hosts)->name = mg_arena_printf(&job->arena, "node%04d", host);
    add_locations(job);
    for (int32_t i = 0; i < RANKS_PER_HOST; i++) {
        struct mg_rank *rank = MG_PUSH(&job->arena, job->ranks);
        rank->world_rank = host * RANKS_PER_HOST + i;
        fill_rank(job, rank, shape, grid);
    }
}

bool shape_is_diagnosed(enum shape shape, struct grid grid, const struct mg_finding *finding)
{
    size_t culprits = mg_rankset_count(&finding->culprits), ranks = (size_t)grid_ranks(grid);

    if (shape == SHAPE_RING)
        return finding->kind == MG_FINDING_DEADLOCK && culprits == ranks;
    return finding->kind == MG_FINDING_STALL && culprits == 1 &&
           mg_rankset_has(&finding->culprits, culprit_of(grid)) &&
           mg_rankset_count(&finding->victims) == ranks - 1;
}
