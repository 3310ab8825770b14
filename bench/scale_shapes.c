/* The benchmark's jobs:

   missing  One rank computes while all others wait in MPI_Allreduce.
   ring     Every rank is in a large MPI_Send to the next.
   halo     Every step shifts data across the six faces with MPI_Sendrecv. One rank computes, and
            each other has come as far as its distance from that one allows.
   waitall  The same with six MPI_Irecv and one MPI_Waitall, whose pending requests take more room.

   straggler  The halo exchange still moves, but one rank has been slow for the last third of the
              run. The job has met its time limit.
*/
#include "scale_shapes.h"

#include "base/hash.h"
#include "calls/calls.h"
#include "calls/predefined.h"

#include <signal.h>

enum { STEPS = 1000, STILL_MS = 600 * 1000, TIMEOUT_MS = 300 * 1000, FACES = 6 };
enum { INTERVAL_MS = 60 * 1000, ONSET = MG_PACE_INTERVALS * 2 / 3 };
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
    *MG_PUSH(&job->arena, rank->site_totals) = (struct mg_site_total){ .comm_id = op.comm_id,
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

static int32_t size_along(struct grid grid, int axis)
{
    return axis == 0 ? RANKS_PER_HOST : axis == 1 ? grid.rows : grid.planes;
}

static int32_t stride_along(struct grid grid, int axis)
{
    return axis == 0 ? 1 : axis == 1 ? RANKS_PER_HOST : RANKS_PER_HOST * grid.rows;
}

/* Even faces look up their axis, and odd ones down. */
static int32_t neighbour(struct grid grid, int32_t world_rank, int face)
{
    int32_t size = size_along(grid, face / 2), stride = stride_along(grid, face / 2);
    int32_t at = world_rank / stride % size;

    return world_rank + ((at + (face % 2 ? size - 1 : 1)) % size - at) * stride;
}

/* How many shifts across this face bring the culprit's data level with the rank. */
static int32_t hops_from_culprit(struct grid grid, int32_t world_rank, int face)
{
    int32_t size = size_along(grid, face / 2), stride = stride_along(grid, face / 2);
    int32_t up = world_rank / stride % size - culprit_of(grid) / stride % size;

    return ((face % 2 ? -up : up) + size) % size;
}

/* Returns the receive; both halves have the face for their tag. */
static struct mg_op add_face(struct mg_job *job, struct mg_rank *rank, struct grid grid, int face,
                             const uint64_t counts[2], struct mg_op *send)
{
    struct mg_op receive = make_op(MG_CALL_Irecv, MG_OP_RECV, LINE_RECEIVE);

    *send = make_op(MG_CALL_Sendrecv, MG_OP_SEND, LINE_SEND);
    send->peer = neighbour(grid, rank->world_rank, face);
    send->seq = counts[0];
    receive.peer = neighbour(grid, rank->world_rank, face ^ 1);
    receive.tag = send->tag = face;
    add_channel(job, rank, send, counts[0]);
    add_channel(job, rank, &receive, counts[1]);
    return receive;
}

static void fill_halo(struct mg_job *job, struct mg_rank *rank, struct grid grid)
{
    int32_t stuck_in = -1; /* the shift, counted from the first that the culprit has not made */

    for (int face = 0; face < FACES; face += 2) {
        int32_t up = FACES * (hops_from_culprit(grid, rank->world_rank, face) - 1) + face;
        int32_t down = FACES * (hops_from_culprit(grid, rank->world_rank, face + 1) - 1) + face + 1;
        int32_t sooner = up < down ? up : down;
        stuck_in = sooner > stuck_in ? sooner : stuck_in;
    }
    for (int face = 0; face < FACES; face++) {
        uint64_t sent = STEPS + (uint64_t)((stuck_in + FACES - face) / FACES);
        bool is_current = stuck_in % FACES == face;
        struct mg_op send;
        struct mg_op receive =
            add_face(job, rank, grid, face, (uint64_t[]){ sent, sent - is_current }, &send);
        if (is_current) {
            enter(job, rank, send);
            receive.call = send.call;
            receive.site = send.site;
            receive.order = rank->threads.items[0].progress;
            rank->threads.items[0].second = receive;
        }
    }
}

static void fill_waitall(struct mg_job *job, struct mg_rank *rank, struct grid grid)
{
    uint64_t distance = 0;
    struct mg_op send,
        wait = { .site = location_of(LINE_WAIT), .call = MG_CALL_Waitall, .kind = MG_OP_WAIT_ALL };

    for (int face = 0; face < FACES; face += 2) {
        int32_t up = hops_from_culprit(grid, rank->world_rank, face);
        int32_t down = hops_from_culprit(grid, rank->world_rank, face + 1);
        distance += (uint64_t)(up < down ? up : down);
    }
    for (int face = 0; face < FACES; face++) {
        const uint64_t counts[2] = { STEPS + distance, STEPS + distance - (distance > 0) };
        struct mg_op receive = add_face(job, rank, grid, face, counts, &send);
        if (distance)
            *MG_PUSH(&job->arena, rank->requests) =
                (struct mg_request){ receive, (uint64_t)face, 0 };
    }
    enter(job, rank, wait);
}

static void add_share(struct mg_job *job, struct mg_rank *rank, struct mg_op op, uint8_t awaited)
{
    *MG_PUSH(&job->arena, rank->process.shares) =
        (struct mg_site_share){ .site = op.site,
                                .comm_id = op.comm_id,
                                .waited_ms = rank->process.pace->waited_ms / 2,
                                .recent_ms = INTERVAL_MS,
                                .call = op.call,
                                .awaited = awaited };
}

static void fill_straggler(struct mg_job *job, struct mg_rank *rank, struct grid grid)
{
    bool is_culprit = rank->world_rank == culprit_of(grid);
    struct mg_rank_pace *pace = rank->process.pace = MG_NEW(&job->arena, struct mg_rank_pace, 1);
    struct mg_op send;

    for (int face = 0; face < FACES; face++)
        add_face(job, rank, grid, face, (uint64_t[]){ STEPS, STEPS }, &send);
    for (uint64_t i = 0; i < MG_PACE_INTERVALS; i++) {
        uint64_t noise = mg_hash_extend((uint64_t)rank->world_rank, i) % 10;
        pace->waiting[i] = (uint8_t)(noise + (i < ONSET ? 10 : is_culprit ? 0 : 85));
        pace->seen_ms += INTERVAL_MS;
        pace->waited_ms += INTERVAL_MS * pace->waiting[i] / 100;
    }
    add_share(job, rank, send, MG_AWAITED_PARTNERS);
    add_share(job, rank, make_op(MG_CALL_Allreduce, MG_OP_COLL_ALL, LINE_REDUCE),
              MG_AWAITED_MEMBERS);
    if (is_culprit) {
        rank->process.sightings = MG_NEW(&job->arena, struct mg_sightings, 1);
        *rank->process.sightings =
            (struct mg_sightings){ .spots = { { location_of(LINE_COMPUTE) } },
                                   .spot_count = 1,
                                   .service = { .span_ms = 10000, .run_ms = 10000 } };
    }
    rank->still_ms = rank->threads.items[0].still_ms = 0;
    rank->steady = false;
    rank->life = MG_LIFE_GONE;
    rank->process.wait_status = SIGTERM;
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
    if (shape == SHAPE_WAITALL)
        fill_waitall(job, rank, grid);
    if (shape == SHAPE_STRAGGLER)
        fill_straggler(job, rank, grid);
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
    for (int i = 0; shape == SHAPE_STRAGGLER && i < MG_PACE_INTERVALS; i++)
        *MG_PUSH(&job->arena, job->hosts.items[0].intervals) =
            (struct mg_interval){ INTERVAL_MS, 450, i < ONSET ? 1400000 : 100000 };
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
    return finding->kind == (shape == SHAPE_STRAGGLER ? MG_FINDING_STRAGGLER : MG_FINDING_STALL) &&
           culprits == 1 && mg_rankset_has(&finding->culprits, culprit_of(grid)) &&
           mg_rankset_count(&finding->victims) == ranks - 1;
}
