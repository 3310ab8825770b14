/* The analysis against a model of ranks with several threads, on 10,000 random programs. Threads
   pass messages, take a lock, cancel each other's receives and are joined. A failure names its
   seed. */
#include "unit.h"

#include "base/options.h"
#include "calls/calls.h"
#include "hang_detect/hang_detect.h"
#include "job_builder.h"
#include "random_program.h"

#include <inttypes.h>

enum { PROGRAMS = 10000, RANKS = 4, THREADS = 3, EVENTS = 10, STEPS = 3 * EVENTS + 2 };

enum verb { SSEND, RECV, WAIT, BARRIER, FINALIZE, LOCK, UNLOCK, JOIN, CANCEL, END };

struct deed {
    enum verb verb; /* WAIT is an MPI_Irecv and its MPI_Wait */
    int peer, tag;
};

struct actor {
    struct deed deeds[STEPS];
    int count, next;
    bool inside, released; /* of an MPI call; it may then return */
    bool cancelled;
};

struct world {
    uint64_t seed;
    struct mg_job *job;
    int ranks, threads[RANKS], barriers[RANKS];
    bool locked[RANKS];
    struct actor actors[RANKS][THREADS];
};

static int below(struct world *world, int limit)
{
    return random_below(&world->seed, limit);
}

static struct actor *any_actor(struct world *world, int rank)
{
    return &world->actors[rank][below(world, world->threads[rank])];
}

static void add(struct actor *actor, enum verb verb, int peer, int tag)
{
    actor->deeds[actor->count++] = (struct deed){ verb, peer, tag };
}

/* A call that is made under the lock can deadlock the program, depending on the schedule. */
static void add_call(struct world *world, int rank, enum verb verb, int peer, int tag)
{
    struct actor *actor = any_actor(world, rank);
    bool locks = below(world, 6) == 0;

    if (locks)
        add(actor, LOCK, 0, 0);
    add(actor, verb, peer, tag);
    if (locks)
        add(actor, UNLOCK, 0, 0);
}

static void add_event(struct world *world, int tag, bool drops_send)
{
    int from = below(world, world->ranks), choice = below(world, 8);
    int to = (from + 1 + below(world, world->ranks - 1)) % world->ranks;

    if (choice == 0) {
        for (int rank = 0; rank < world->ranks; rank++)
            add(&world->actors[rank][0], BARRIER, 0, 0);
    } else if (choice == 1 && world->threads[to] > 1) {
        int waiter = below(world, world->threads[to]);
        add(&world->actors[to][waiter], WAIT, from, tag);
        add(&world->actors[to][(waiter + 1) % world->threads[to]], CANCEL, waiter, tag);
    } else {
        if (!drops_send)
            add_call(world, from, SSEND, to, tag);
        add_call(world, to, below(world, 2) ? RECV : WAIT, from, tag);
    }
}

static void make_world(struct world *world, uint64_t number)
{
    *world = (struct world){ .seed = number };
    world->ranks = 2 + below(world, RANKS - 1);
    world->job = build_job(world->ranks);
    for (int rank = 0; rank < world->ranks; rank++) {
        world->threads[rank] = 1 + below(world, THREADS);
        build_rank(world->job, rank)->thread_level = MG_THREAD_MULTIPLE;
        for (int i = 1; i < world->threads[rank]; i++)
            build_thread(world->job, rank)->progress = 0;
    }
    for (int event = 0, faulty = below(world, 2 * EVENTS); event < EVENTS; event++)
        add_event(world, event, event == faulty);
    for (int rank = 0; rank < world->ranks; rank++) {
        add(&world->actors[rank][0], JOIN, 0, 0);
        add(&world->actors[rank][0], FINALIZE, 0, 0);
    }
}

static struct deed at_hand(const struct actor *actor)
{
    return actor->next < actor->count ? actor->deeds[actor->next] : (struct deed){ .verb = END };
}

/* Tags are unique, so a call has at most one partner. */
static void match(struct world *world, struct actor *actor, struct deed deed)
{
    for (int i = 0; i < world->threads[deed.peer]; i++) {
        struct actor *other = &world->actors[deed.peer][i];
        if (other->inside && at_hand(other).verb <= WAIT && at_hand(other).tag == deed.tag)
            actor->released = other->released = true;
    }
}

static struct mg_op message_op(struct deed deed)
{
    struct mg_op op = (deed.verb == SSEND ? send_op : recv_op)(MG_COMM_ID_WORLD, deed.peer,
                                                               deed.tag, (uint64_t)deed.tag + 1);

    if (deed.verb == SSEND)
        op.call = MG_CALL_Ssend, op.kind = MG_OP_SSEND;
    if (deed.verb == WAIT)
        op.call |= MG_FORM_NONBLOCKING;
    return op;
}

static void enter(struct world *world, int rank, int thread)
{
    struct actor *actor = &world->actors[rank][thread];
    struct deed deed = at_hand(actor);

    actor->inside = true;
    if (deed.verb == FINALIZE) {
        build_finalize(world->job, rank, EVENTS + 1);
    } else if (deed.verb == BARRIER) {
        world->barriers[rank]++;
        build_enter(world->job, rank, barrier_op(MG_COMM_ID_WORLD, EVENTS + 2));
    } else if (deed.verb == WAIT) {
        build_post(world->job, rank, message_op(deed))->awaited_by = thread;
        build_enter(world->job, rank, plain_op(MG_CALL_Wait, MG_OP_WAIT_ALL, EVENTS + 3));
    } else {
        build_enter(world->job, rank, message_op(deed));
    }
    if (deed.verb <= WAIT)
        match(world, actor, deed);
}

static void leave(struct world *world, int rank, struct actor *actor)
{
    struct mg_rank *record = build_rank(world->job, rank);
    struct deed deed = at_hand(actor);
    struct mg_op op = message_op(deed);

    if ((deed.verb == RECV || deed.verb == WAIT) && !actor->cancelled)
        build_received(world->job, rank, &op);
    MG_EACH (request, record->requests)
        if (request->awaited_by == actor - world->actors[rank])
            *request = record->requests.items[--record->requests.count];
    build_leave(world->job, rank);
    actor->inside = actor->released = actor->cancelled = false;
}

static void cancel(struct world *world, int rank, struct actor *waiter)
{
    waiter->released = waiter->cancelled = true;
    MG_EACH (request, build_rank(world->job, rank)->requests)
        if (request->awaited_by == waiter - world->actors[rank])
            request->op.flags |= MG_OP_CANCELLING;
}

static bool is_blocked(const struct world *world, int rank, const struct actor *actor)
{
    struct deed deed = at_hand(actor);
    const struct actor *siblings = world->actors[rank];
    bool blocked = deed.verb == END || (deed.verb == LOCK && world->locked[rank]);

    if (deed.verb == CANCEL)
        return !siblings[deed.peer].inside || at_hand(&siblings[deed.peer]).tag != deed.tag ||
               at_hand(&siblings[deed.peer]).verb != WAIT;
    for (int i = 1; deed.verb == JOIN && i < world->threads[rank]; i++)
        blocked |= at_hand(&siblings[i]).verb != END;
    for (int i = 0; deed.verb == BARRIER && i < world->ranks; i++)
        blocked |= actor->inside && world->barriers[i] < world->barriers[rank];
    return blocked || (deed.verb != BARRIER && actor->inside && !actor->released);
}

static void act(struct world *world, int rank, int thread)
{
    struct actor *actor = &world->actors[rank][thread];
    struct mg_rank *record = build_rank(world->job, rank);
    struct deed deed = at_hand(actor);

    record->threads.count = (size_t)thread + 1; /* the builder acts on the newest */
    if (actor->inside)
        leave(world, rank, actor);
    else if (deed.verb <= FINALIZE)
        enter(world, rank, thread);
    else if (deed.verb == CANCEL)
        cancel(world, rank, &world->actors[rank][deed.peer]);
    else if (deed.verb != JOIN)
        world->locked[rank] = deed.verb == LOCK;
    record->threads.count = (size_t)world->threads[rank];
    actor->next += !actor->inside;
}

static bool step(struct world *world)
{
    for (int i = 0, first = below(world, RANKS * THREADS); i < RANKS * THREADS; i++) {
        int rank = (first + i) / THREADS % RANKS, thread = (first + i) % THREADS;
        if (thread < world->threads[rank] &&
            !is_blocked(world, rank, &world->actors[rank][thread])) {
            act(world, rank, thread);
            return true;
        }
    }
    return false;
}

/* As a monitor would. A thread that has ended goes back to a pool, and one that waits for its
   moment to cancel polls. Returns whether any thread is free. */
static bool take_census(struct world *world)
{
    bool any_free = false;

    for (int rank = 0; rank < world->ranks; rank++) {
        for (int i = 0; i < world->threads[rank]; i++) {
            const struct actor *actor = &world->actors[rank][i];
            enum verb verb = at_hand(actor).verb;
            enum mg_hold hold = actor->inside                                      ? MG_HOLD_IN_CALL
                                : verb == END                                      ? MG_HOLD_POOL
                                : verb != CANCEL && is_blocked(world, rank, actor) ? MG_HOLD_LOCK
                                                                                   : MG_HOLD_NONE;

            build_rank(world->job, rank)->threads.items[i].hold = hold;
            any_free |= hold == MG_HOLD_NONE;
        }
    }
    return any_free;
}

static void forget_census(struct world *world)
{
    MG_EACH (rank, world->job->ranks)
        MG_EACH (thread, rank->threads)
            thread->hold = MG_HOLD_UNKNOWN;
}

/* With `or_suspected`, it is enough that the analysis asks for a census. */
static bool is_proven(const struct world *world, bool or_suspected)
{
    struct mg_findings findings = { 0 };

    mg_hang_find(world->job, &(struct mg_hang_query){ .timeout_ms = MG_TIMEOUT_OFF }, &findings);
    bool proven = findings.all.count > 0 || (or_suspected && findings.wants_census);
    mg_arena_free(&findings.arena);
    return proven;
}

static bool has_finished(const struct world *world)
{
    for (int rank = 0; rank < world->ranks; rank++)
        if (at_hand(&world->actors[rank][0]).verb != FINALIZE)
            return false;
    return true;
}

/* Every rank is passed off as steady, however briefly it stands where it is. */
TEST(a_deadlock_of_threads_is_proven_if_all_are_held_and_no_run_that_ends_is_accused)
{
    static struct world world;
    unsigned finished = 0, proven = 0;

    for (uint64_t number = 0; number < PROGRAMS; number++) {
        bool accused = false, any_free = false;

        make_world(&world, number);
        while (step(&world)) {
            any_free = take_census(&world);
            accused = accused || is_proven(&world, false);
        }
        if (has_finished(&world)) {
            finished++;
            if (accused)
                fail_msg("program %" PRIu64 " was called deadlocked, and then finished", number);
        } else if (!any_free) {
            proven++;
            if (!is_proven(&world, false))
                fail_msg("the deadlock of program %" PRIu64 " is not proven", number);
            forget_census(&world);
            if (!is_proven(&world, true))
                fail_msg("no census is asked for in program %" PRIu64, number);
        }
        build_free(world.job);
    }
    print_message("%u runs ended, and %u were proven deadlocked\n", finished, proven);
    assert_true(finished > PROGRAMS / 4 && proven > PROGRAMS / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            a_deadlock_of_threads_is_proven_if_all_are_held_and_no_run_that_ends_is_accused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
