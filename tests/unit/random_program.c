/* Makes random correct programs, and breaks them. See random_program.h. */
#include "random_program.h"

#include <string.h>

enum { LEAST_EVENTS = 3, MOST_EVENTS = 14, COMMON_TAGS = 3, FIRST_UNIQUE_TAG = 100, TRIES = 200 };

struct author {
    struct program *program;
    uint64_t *seed;
    int event, comm;
    bool polls;
};

int random_below(uint64_t *seed, int limit)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    uint64_t bits = (*seed ^ (*seed >> 29)) * UINT64_C(0x9e3779b97f4a7c15);
    return (int)((bits >> 33) % (uint64_t)limit);
}

static bool one_in(struct author *author, int odds)
{
    return random_below(author->seed, odds) == 0;
}

int program_comm_rank(const struct program *program, int comm, int world_rank)
{
    for (int comm_rank = 0; comm_rank < program->sizes[comm]; comm_rank++)
        if (program->members[comm][comm_rank] == world_rank)
            return comm_rank;
    return -1;
}

static void add_step(struct author *author, int comm_rank, struct step step)
{
    struct program *program = author->program;
    struct script *script = &program->scripts[program->members[author->comm][comm_rank]];

    step.comm = author->comm;
    step.event = author->event;
    script->steps[script->count++] = step;
}

static int comm_size(const struct author *author)
{
    return author->program->sizes[author->comm];
}

static void add_send(struct author *author, int from, int to, int tag)
{
    struct step step = { .peer = to, .tag = tag };

    step.action = one_in(author, 4) ? DO_SSEND : DO_SEND;
    step.nonblocking = one_in(author, 2);
    step.large = one_in(author, 3);
    add_step(author, from, step);
}

static void add_message(struct author *author)
{
    int size = comm_size(author), from = random_below(author->seed, size);
    int to = (from + 1 + random_below(author->seed, size - 1)) % size;
    int tag = random_below(author->seed, COMMON_TAGS);
    struct step step = { .action = DO_PROBE, .peer = from, .tag = one_in(author, 6) ? ANY : tag };

    add_send(author, from, to, tag);
    if (one_in(author, 8))
        add_step(author, to, step);
    step.action = DO_RECV;
    step.nonblocking = one_in(author, 2);
    add_step(author, to, step);
}

/* The tag is this event's own, so that a wildcard cannot take a later event's message. */
static void add_wildcards(struct author *author)
{
    int to = random_below(author->seed, comm_size(author)), tag = FIRST_UNIQUE_TAG + author->event;
    struct step step = { .action = DO_RECV, .peer = ANY, .tag = tag };

    step.nonblocking = one_in(author, 2);
    for (int from = 0; from < comm_size(author); from++) {
        if (from != to && !one_in(author, 4)) {
            add_send(author, from, to, tag);
            add_step(author, to, step);
        }
    }
}

static void add_shift(struct author *author)
{
    int size = comm_size(author);
    struct step step = { .action = DO_SENDRECV, .tag = random_below(author->seed, COMMON_TAGS) };

    step.large = one_in(author, 3);
    for (int comm_rank = 0; comm_rank < size; comm_rank++) {
        step.peer = (comm_rank + 1) % size;
        step.source = (comm_rank + size - 1) % size;
        add_step(author, comm_rank, step);
    }
}

static void add_collective(struct author *author)
{
    struct step step = { .action = DO_BARRIER };

    step.action += random_below(author->seed, DO_SCAN - DO_BARRIER + 1);
    step.nonblocking = one_in(author, 4);
    if (step.action == DO_BCAST || step.action == DO_REDUCE)
        step.peer = random_below(author->seed, comm_size(author));
    for (int comm_rank = 0; comm_rank < comm_size(author); comm_rank++)
        add_step(author, comm_rank, step);
}

static void add_pauses(struct author *author)
{
    author->comm = 0;
    for (int world_rank = 0; world_rank < author->program->ranks; world_rank++) {
        int choice = random_below(author->seed, 12);
        if (choice < 2)
            add_step(author, world_rank, (struct step){ .action = DO_WAITALL });
        else if (choice == 2)
            add_step(author, world_rank, (struct step){ .action = DO_WAITANY });
        else if (choice == 3 && author->polls)
            add_step(author, world_rank, (struct step){ .action = DO_TEST });
        else if (choice == 4)
            add_step(author, world_rank, (struct step){ .action = DO_DELAY });
    }
}

static void add_comms(struct program *program, uint64_t *seed)
{
    program->comms = 1 + random_below(seed, PROGRAM_COMMS);
    for (int comm = 0; comm < program->comms; comm++) {
        int32_t *members = program->members[comm];
        for (int i = 0; i < program->ranks; i++) {
            int other = comm ? random_below(seed, i + 1) : i;
            members[i] = members[other];
            members[other] = i;
        }
        program->sizes[comm] = comm ? 2 + random_below(seed, program->ranks - 1) : program->ranks;
    }
}

void program_generate(struct program *program, uint64_t *seed, int ranks)
{
    static void (*const events[])(struct author *) = {
        add_message, add_message, add_wildcards, add_shift, add_collective, add_collective
    };
    struct author author = { .program = program, .seed = seed };
    int count = LEAST_EVENTS + random_below(seed, MOST_EVENTS - LEAST_EVENTS + 1);

    memset(program, 0, sizeof *program);
    program->ranks = ranks;
    author.polls = one_in(&author, 5);
    add_comms(program, seed);
    for (author.event = 1; author.event <= count; author.event++) {
        author.comm = random_below(seed, program->comms);
        events[random_below(seed, sizeof events / sizeof *events)](&author);
        add_pauses(&author);
    }
    for (int world_rank = 0; world_rank < ranks; world_rank++)
        add_step(&author, world_rank, (struct step){ .action = DO_WAITALL });
}

bool program_loop(struct program *program, int rounds)
{
    for (int world_rank = 0; world_rank < program->ranks; world_rank++)
        if ((program->scripts[world_rank].count + 1) * rounds + 1 >= PROGRAM_STEPS)
            return false;
    for (int world_rank = 0; world_rank < program->ranks; world_rank++) {
        struct script *script = &program->scripts[world_rank];
        int length = script->count + 1;

        /* The barrier keeps a wildcard from taking a message of the next round. */
        script->steps[script->count++] =
            (struct step){ .action = DO_BARRIER, .event = MOST_EVENTS + 2 };
        for (; script->count < length * rounds; script->count++)
            script->steps[script->count] = script->steps[script->count - length];
        script->steps[script->count++] = script->steps[length - 2];
    }
    return true;
}

static bool move_to_another_comm(const struct program *program, int world_rank, struct step *step,
                                 uint64_t *seed)
{
    int comm = random_below(seed, program->comms), size = program->sizes[comm];

    if (comm == step->comm || program_comm_rank(program, comm, world_rank) < 0 ||
        step->peer >= size || step->source >= size)
        return false;
    step->comm = comm;
    return true;
}

static bool break_step(struct program *program, int world_rank, int at, enum fault fault,
                       uint64_t *seed)
{
    struct script *script = &program->scripts[world_rank];
    struct step *step = &script->steps[at], original = *step;
    size_t rest_bytes = (size_t)(script->count - at - 1) * sizeof *step;
    bool is_message = step->action <= DO_SENDRECV;

    if (step->action >= DO_WAITALL || (fault == FAULT_DROP_SEND && step->action > DO_SSEND))
        return false;
    switch (fault) {
    case FAULT_REPEAT:
        memmove(step + 1, step, rest_bytes + sizeof *step);
        script->count++;
        return true;
    case FAULT_SWAP:
        if (step[1].action >= DO_WAITALL)
            return false;
        *step = step[1];
        step[1] = original;
        return true;
    case FAULT_TAG:
        step->tag += is_message && step->tag != ANY;
        return step->tag != original.tag;
    case FAULT_PEER:
        if (is_message || step->action == DO_BCAST || step->action == DO_REDUCE)
            step->peer = (step->peer + 1) % program->sizes[step->comm];
        return step->peer != original.peer;
    case FAULT_COMM:
        return move_to_another_comm(program, world_rank, step, seed);
    default:
        memmove(step, step + 1, rest_bytes);
        script->count--;
        return true;
    }
}

int program_break(struct program *program, uint64_t *seed, enum fault fault)
{
    for (int tries = 0; tries < TRIES; tries++) {
        int world_rank = random_below(seed, program->ranks);
        int at = random_below(seed, program->scripts[world_rank].count);
        if (break_step(program, world_rank, at, fault, seed))
            return world_rank;
    }
    return -1;
}
