/* A model of MPI. See simulator.h. */
#include "simulator.h"

#include "base/hash.h"
#include "calls/calls.h"
#include "job_builder.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_OPERATIONS = 2 * PROGRAM_STEPS, LARGE_BYTES = 256 * 1024, FINALIZE_LINE = 999 };

/* One send, receive, probe or collective that a rank has started. */
struct operation {
    struct step step;
    int owner, comm_rank;
    uint64_t seq;    /* of a collective */
    uint64_t posted; /* of its request in the snapshot; 0 if it has none */
    bool arrived;    /* a send's envelope has reached the receiver */
    bool finished;   /* the program has seen it complete */
    uint64_t arrival;
    const struct operation *partner;
};

struct process {
    int next_step;
    bool inside, finalizing;
    int count, first_of_call;
    struct operation items[MOST_OPERATIONS];
};

struct simulator {
    const struct program *program;
    struct mg_job *job;
    uint64_t seed, salt, clock;
    struct process processes[PROGRAM_RANKS];
};

static uint64_t comm_id(int comm)
{
    return MG_COMM_ID_WORLD + (uint64_t)comm;
}

struct simulator *simulator_start(const struct program *program, uint64_t seed)
{
    struct simulator *simulator = calloc(1, sizeof *simulator);

    if (!simulator)
        abort();
    simulator->program = program;
    simulator->seed = simulator->salt = seed;
    simulator->job = build_job(program->ranks);
    for (int comm = 1; comm < program->comms; comm++)
        build_comm(simulator->job, comm_id(comm), MG_COMM_INTRA, "", program->members[comm],
                   program->sizes[comm]);
    return simulator;
}

void simulator_free(struct simulator *simulator)
{
    build_free(simulator->job);
    free(simulator);
}

struct mg_job *simulator_job(struct simulator *simulator)
{
    return simulator->job;
}

static bool is_send(const struct operation *operation)
{
    return operation->step.action <= DO_SSEND;
}

static int destination(const struct simulator *simulator, const struct operation *send)
{
    return simulator->program->members[send->step.comm][send->step.peer];
}

static bool accepts(const struct simulator *simulator, const struct operation *receive,
                    const struct operation *send)
{
    const struct step *wanted = &receive->step;

    return is_send(send) && !send->partner && wanted->comm == send->step.comm &&
           destination(simulator, send) == receive->owner &&
           (wanted->peer == ANY || wanted->peer == send->comm_rank) &&
           (wanted->tag == ANY || wanted->tag == send->step.tag);
}

/* The earliest of the unexpected messages that the receive or probe accepts. */
static const struct operation *find_unexpected(const struct simulator *simulator,
                                               const struct operation *receive)
{
    const struct operation *found = NULL;

    for (int sender = 0; sender < simulator->program->ranks; sender++)
        MG_EACH (send, simulator->processes[sender])
            if (send->arrived && accepts(simulator, receive, send) &&
                (!found || send->arrival < found->arrival))
                found = send;
    return found;
}

static void pair(struct simulator *simulator, struct operation *receive,
                 const struct operation *send)
{
    struct operation *operations = simulator->processes[send->owner].items;

    receive->partner = send;
    operations[send - operations].partner = receive;
}

/* Delivers the sender's oldest message in flight, so that none overtakes another. */
static bool deliver(struct simulator *simulator, int sender)
{
    MG_EACH (send, simulator->processes[sender]) {
        if (!is_send(send) || send->arrived)
            continue;
        send->arrived = true;
        send->arrival = ++simulator->clock;
        MG_EACH (receive, simulator->processes[destination(simulator, send)])
            if (receive->step.action == DO_RECV && !receive->partner &&
                accepts(simulator, receive, send))
                pair(simulator, receive, send);
        return true;
    }
    return false;
}

static bool has_joined(const struct simulator *simulator, const struct operation *mine,
                       int comm_rank)
{
    int world_rank = simulator->program->members[mine->step.comm][comm_rank];

    MG_EACH (theirs, simulator->processes[world_rank])
        if (is_collective(theirs->step.action) && theirs->step.comm == mine->step.comm &&
            theirs->seq == mine->seq)
            return theirs->step.action == mine->step.action &&
                   theirs->step.peer == mine->step.peer &&
                   theirs->step.nonblocking == mine->step.nonblocking;
    return false;
}

static bool needs_member(const struct simulator *simulator, const struct operation *mine,
                         int comm_rank)
{
    const struct step *step = &mine->step;
    bool synchronises = mg_hash_extend(simulator->salt + (uint64_t)step->comm, mine->seq) % 3 == 0;

    if (synchronises || step->action == DO_BARRIER || step->action == DO_ALLREDUCE)
        return true;
    if (step->action == DO_SCAN)
        return comm_rank < mine->comm_rank;
    return step->peer == (step->action == DO_BCAST ? comm_rank : mine->comm_rank);
}

static bool is_complete(const struct simulator *simulator, const struct operation *operation)
{
    const struct step *step = &operation->step;

    if (step->action == DO_PROBE)
        return find_unexpected(simulator, operation);
    if (!is_collective(step->action))
        return operation->partner || (step->action == DO_SEND && !step->large);
    for (int comm_rank = 0; comm_rank < simulator->program->sizes[step->comm]; comm_rank++)
        if (needs_member(simulator, operation, comm_rank) &&
            !has_joined(simulator, operation, comm_rank))
            return false;
    return true;
}

static struct mg_op describe(const struct step *step)
{
    static const struct {
        uint16_t call;
        enum mg_op_kind kind;
    } calls[] = {
        [DO_SEND] = { MG_CALL_Send, MG_OP_SEND },
        [DO_SSEND] = { MG_CALL_Ssend, MG_OP_SSEND },
        [DO_RECV] = { MG_CALL_Recv, MG_OP_RECV },
        [DO_PROBE] = { MG_CALL_Probe, MG_OP_PROBE },
        [DO_BARRIER] = { MG_CALL_Barrier, MG_OP_COLL_ALL },
        [DO_ALLREDUCE] = { MG_CALL_Allreduce, MG_OP_COLL_ALL },
        [DO_BCAST] = { MG_CALL_Bcast, MG_OP_COLL_FROM_ROOT },
        [DO_REDUCE] = { MG_CALL_Reduce, MG_OP_COLL_TO_ROOT },
        [DO_SCAN] = { MG_CALL_Scan, MG_OP_COLL_LOOSE },
    };
    uint16_t call = calls[step->action].call | (step->nonblocking ? MG_FORM_NONBLOCKING : 0);
    struct mg_op op =
        collective_op(call, calls[step->action].kind, comm_id(step->comm), (uint64_t)step->event);

    if (!is_collective(step->action) || step->action == DO_BCAST || step->action == DO_REDUCE)
        op.peer = step->peer == ANY ? MG_PEER_ANY : step->peer;
    op.tag = step->tag == ANY ? MG_TAG_ANY : step->tag;
    if (step->large || step->action == DO_RECV)
        op.bytes = LARGE_BYTES;
    return op;
}

static struct operation *start(struct simulator *simulator, int world_rank, struct step step)
{
    struct process *process = &simulator->processes[world_rank];
    struct operation *operation = &process->items[process->count++];

    *operation = (struct operation){ .step = step, .owner = world_rank };
    operation->comm_rank = program_comm_rank(simulator->program, step.comm, world_rank);
    if (is_collective(step.action))
        operation->seq =
            build_rank_comm(simulator->job, world_rank, comm_id(step.comm))->digest.seq + 1;
    const struct operation *send =
        step.action == DO_RECV ? find_unexpected(simulator, operation) : NULL;
    if (send)
        pair(simulator, operation, send);
    return operation;
}

static void enter_sendrecv(struct simulator *simulator, int world_rank, struct step step)
{
    step.action = DO_SEND;
    struct mg_op send = describe(&start(simulator, world_rank, step)->step);
    send.call = MG_CALL_Sendrecv;
    build_enter(simulator->job, world_rank, send);
    step.action = DO_RECV;
    step.peer = step.source;
    build_second(simulator->job, world_rank, describe(&start(simulator, world_rank, step)->step));
}

static const struct step *current_step(const struct simulator *simulator, int world_rank)
{
    const struct script *script = &simulator->program->scripts[world_rank];
    return &script->steps[simulator->processes[world_rank].next_step];
}

static void enter(struct simulator *simulator, int world_rank)
{
    struct process *process = &simulator->processes[world_rank];
    const struct step *step = current_step(simulator, world_rank);
    struct mg_job *job = simulator->job;
    uint64_t site = (uint64_t)step->event;

    process->first_of_call = step->action >= DO_WAITALL ? 0 : process->count;
    process->inside = !step->nonblocking && step->action != DO_DELAY;
    if (step->nonblocking) {
        struct operation *operation = start(simulator, world_rank, *step);
        operation->posted = build_post(job, world_rank, describe(step))->posted;
    } else if (step->action == DO_SENDRECV) {
        enter_sendrecv(simulator, world_rank, *step);
    } else if (step->action < DO_WAITALL) {
        build_enter(job, world_rank, describe(&start(simulator, world_rank, *step)->step));
    } else if (step->action == DO_TEST) {
        build_poll(job, world_rank, plain_op(MG_CALL_Testall, MG_OP_WAIT_ALL, site));
    } else if (step->action != DO_DELAY) {
        build_wait(job, world_rank, step->action == DO_WAITALL ? MG_OP_WAIT_ALL : MG_OP_WAIT_ANY,
                   site);
    }
    process->next_step += !process->inside;
}

static bool is_blocked(const struct simulator *simulator, int world_rank)
{
    const struct process *process = &simulator->processes[world_rank];
    int complete = 0, incomplete = 0;

    if (!process->inside)
        return process->finalizing;
    for (int i = process->first_of_call; i < process->count; i++) {
        if (process->items[i].finished)
            continue;
        if (is_complete(simulator, &process->items[i]))
            complete++;
        else
            incomplete++;
    }
    return incomplete && !(complete && current_step(simulator, world_rank)->action == DO_WAITANY);
}

static void finish(struct simulator *simulator, struct operation *operation)
{
    struct mg_rank *rank = build_rank(simulator->job, operation->owner);

    operation->finished = true;
    if (operation->step.action == DO_RECV) {
        struct mg_op matched = describe(&operation->step);
        matched.peer = operation->partner->comm_rank;
        matched.tag = operation->partner->step.tag;
        build_received(simulator->job, operation->owner, &matched);
    }
    MG_EACH (request, rank->requests)
        if (request->posted == operation->posted)
            *request = rank->requests.items[--rank->requests.count];
}

/* MPI_Waitany completes one request, and the program calls it again while any is left. */
static void leave(struct simulator *simulator, int world_rank)
{
    struct process *process = &simulator->processes[world_rank];
    struct mg_rank *rank = build_rank(simulator->job, world_rank);
    enum action action = current_step(simulator, world_rank)->action;

    for (int i = process->first_of_call; i < process->count; i++) {
        struct operation *operation = &process->items[i];
        if (operation->finished || !is_complete(simulator, operation))
            continue;
        finish(simulator, operation);
        if (action == DO_WAITANY)
            break;
    }
    MG_EACH (request, rank->requests)
        request->awaited_by = -1;
    if (action == DO_TEST)
        build_enter(simulator->job, world_rank, plain_op(MG_CALL_Testall, MG_OP_WAIT_ALL, 0));
    build_leave(simulator->job, world_rank);
    process->inside = false;
    process->next_step += action != DO_WAITANY || !rank->requests.count;
}

static bool advance(struct simulator *simulator, int world_rank)
{
    struct process *process = &simulator->processes[world_rank];

    if (is_blocked(simulator, world_rank))
        return false;
    if (process->inside) {
        leave(simulator, world_rank);
    } else if (process->next_step < simulator->program->scripts[world_rank].count) {
        enter(simulator, world_rank);
    } else {
        process->finalizing = true;
        build_finalize(simulator->job, world_rank, FINALIZE_LINE);
    }
    return true;
}

bool simulator_step(struct simulator *simulator)
{
    int ranks = simulator->program->ranks;

    for (bool delivered = true; delivered;) {
        /* Squaring favours the low ranks, so that some run far ahead of others. */
        int first = random_below(&simulator->seed, ranks + 1);
        first = first * first / (ranks + 1);
        if (random_below(&simulator->seed, 2))
            deliver(simulator, random_below(&simulator->seed, ranks));
        for (int i = 0; i < ranks; i++)
            if (advance(simulator, (first + i) % ranks))
                return true;
        delivered = false;
        for (int i = 0; i < ranks; i++)
            delivered |= deliver(simulator, (first + i) % ranks);
    }
    return false;
}

bool simulator_has_finished(const struct simulator *simulator)
{
    for (int world_rank = 0; world_rank < simulator->program->ranks; world_rank++)
        if (!simulator->processes[world_rank].finalizing)
            return false;
    return true;
}

bool simulator_is_steady(const struct simulator *simulator, int world_rank)
{
    for (int sender = 0; sender < simulator->program->ranks; sender++)
        MG_EACH (send, simulator->processes[sender])
            if (is_send(send) && !send->arrived &&
                (sender == world_rank || destination(simulator, send) == world_rank))
                return false;
    return is_blocked(simulator, world_rank);
}
