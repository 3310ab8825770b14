/* The analysis against a model of MPI, on 10,000 random programs and a random fault in each. A
   failure names its seed. */
#include "unit.h"

#include "base/options.h"
#include "hang_detect/hang_detect.h"
#include "job_builder.h"
#include "simulator.h"

#include <inttypes.h>
#include <string.h>

enum { PROGRAMS = 10000, LOOP_ROUNDS = 8 };

static uint64_t make_program(struct program *program, uint64_t number)
{
    uint64_t seed = number;

    program_generate(program, &seed, 2 + random_below(&seed, PROGRAM_RANKS - 1));
    return seed;
}

static void require_silence(const struct mg_job *job, uint64_t number)
{
    struct mg_findings findings = { 0 };

    mg_hang_find(job, &(struct mg_hang_query){ .timeout_ms = MG_TIMEOUT_OFF }, &findings);
    mg_hang_find_mismatches(job, &findings);
    if (findings.all.count)
        fail_msg("correct program %" PRIu64 " is accused: %s", number,
                 findings.all.items[0].summary);
    mg_arena_free(&findings.arena);
}

/* The same moment as a monitor might see it, with one rank unknown and one's requests lost. */
static void require_silence_with_gaps(const struct mg_job *job, uint64_t *seed, uint64_t number)
{
    struct mg_rank ranks[PROGRAM_RANKS];
    struct mg_job partial = *job;
    int unknown = random_below(seed, 2 * job->world_size);
    int overflowed = random_below(seed, job->world_size);

    partial.ranks.items = ranks;
    partial.ranks.count = 0;
    MG_EACH (rank, job->ranks) {
        struct mg_rank *copy = &ranks[partial.ranks.count];
        *copy = *rank;
        if (rank->world_rank == overflowed && rank->requests.count &&
            rank->threads.items[0].activity != MG_ACTIVITY_POLLING &&
            rank->requests.items[rank->requests.count - 1].awaited_by < 0) {
            copy->requests.count--;
            copy->gaps |= MG_GAP_REQUESTS;
        }
        partial.ranks.count += rank->world_rank != unknown;
    }
    require_silence(&partial, number);
}

/* Every rank is passed off as steady, however briefly it stands where it is. */
TEST(no_correct_program_is_accused_at_any_cut)
{
    static struct program program;
    uint64_t cuts = 0;

    for (uint64_t number = 0; number < PROGRAMS; number++) {
        uint64_t seed = make_program(&program, number);
        struct simulator *simulator = simulator_start(&program, seed);
        struct mg_job *job = simulator_job(simulator);
        for (; simulator_step(simulator); cuts++) {
            if (number % 4 == 0 && random_below(&seed, 16) == 0)
                build_rank(job, random_below(&seed, program.ranks))->gaps |= MG_GAP_CHANNELS;
            require_silence(job, number);
            if (number % 8 == 1)
                require_silence_with_gaps(job, &seed, number);
        }
        if (!simulator_has_finished(simulator))
            fail_msg("program %" PRIu64 " is not correct", number);
        simulator_free(simulator);
    }
    print_message("%d correct programs, %" PRIu64 " cuts\n", PROGRAMS, cuts);
}

/* Proof is beyond the record where a rank polls, or where it cannot show which message a pending
   wildcard has taken. */
static bool is_beyond_proof(const struct mg_job *job)
{
    MG_EACH (rank, job->ranks) {
        if (rank->threads.items[0].activity == MG_ACTIVITY_POLLING)
            return true;
        MG_EACH (request, rank->requests)
            if (request->op.kind == MG_OP_RECV &&
                (request->op.peer == MG_PEER_ANY || request->op.tag == MG_TAG_ANY))
                return true;
    }
    return false;
}

struct score {
    unsigned broken, hung, proven, named, alone;
    size_t culprits, ranks;
};

/* Returns whether any cut was called a deadlock. Here steadiness is earned. */
static bool run_to_the_end(struct simulator *simulator, uint64_t *seed)
{
    struct mg_job *job = simulator_job(simulator);
    bool accused = false;

    while (simulator_step(simulator)) {
        if (accused || random_below(seed, 2))
            continue;
        struct mg_findings findings = { 0 };
        MG_EACH (rank, job->ranks)
            rank->steady = simulator_is_steady(simulator, rank->world_rank);
        mg_hang_find(job, &(struct mg_hang_query){ .timeout_ms = MG_TIMEOUT_OFF }, &findings);
        accused = findings.all.count;
        mg_arena_free(&findings.arena);
    }
    MG_EACH (rank, job->ranks)
        rank->steady = true;
    return accused;
}

static void judge_hang(const struct mg_job *job, int faulty, uint64_t number, struct score *score)
{
    struct mg_findings findings = { 0 };

    mg_hang_find(job, &(struct mg_hang_query){ .timeout_ms = BUILD_TIMEOUT_MS }, &findings);
    mg_hang_find_mismatches(job, &findings);
    mg_history_blame(job, NULL, &findings);
    mg_hang_describe(job, &findings);
    const struct mg_finding *first = NULL;
    MG_EACH (finding, findings.all)
        if (!first && finding->kind != MG_FINDING_MISMATCH)
            first = finding;
    if (!first) {
        fail_msg("the hang of program %" PRIu64 " is not found", number);
        return;
    }
    if (first->kind != MG_FINDING_DEADLOCK && !is_beyond_proof(job))
        fail_msg("the deadlock of program %" PRIu64 " is not proven: %s", number, first->summary);
    if (!first->culprits.spans.count || !first->sites.count)
        fail_msg("program %" PRIu64 " has no culprit: %s", number, first->summary);
    score->hung++;
    score->proven += first->kind == MG_FINDING_DEADLOCK;
    score->named += mg_rankset_has(&first->culprits, faulty);
    score->alone +=
        mg_rankset_has(&first->culprits, faulty) && mg_rankset_count(&first->culprits) == 1;
    score->culprits += mg_rankset_count(&first->culprits);
    score->ranks += job->ranks.count;
    mg_arena_free(&findings.arena);
}

static struct score inject_faults(bool in_loops)
{
    static struct program program;
    struct score score = { 0 };

    for (uint64_t number = 0; number < PROGRAMS; number++) {
        uint64_t seed = make_program(&program, number);
        int faulty = -1;
        if (in_loops && !program_loop(&program, LOOP_ROUNDS))
            continue;
        for (uint64_t fault = number; faulty < 0 && fault < number + FAULTS; fault++)
            faulty = program_break(&program, &seed, (enum fault)(fault % FAULTS));
        score.broken += faulty >= 0;
        struct simulator *simulator = simulator_start(&program, seed);
        bool accused = run_to_the_end(simulator, &seed);
        if (!simulator_has_finished(simulator))
            judge_hang(simulator_job(simulator), faulty, number, &score);
        else if (accused)
            fail_msg("program %" PRIu64 " was called deadlocked, and then finished", number);
        simulator_free(simulator);
    }
    print_message("%u faults, %u hangs, all found; %u proven; %u blame the changed rank, %u alone; "
                  "%zu of %zu ranks are blamed\n",
                  score.broken, score.hung, score.proven, score.named, score.alone, score.culprits,
                  score.ranks);
    return score;
}

/* These programs repeat nothing, so most findings must name both ends of a message. The last check
   keeps them from naming everybody. */
TEST(every_injected_deadlock_is_found_and_no_other)
{
    struct score score = inject_faults(false);

    assert_true(score.hung > PROGRAMS / 2);
    assert_true(score.proven > score.hung * 8 / 10);
    assert_true(score.named * 100 >= score.hung * 97);
    assert_true(score.culprits * 100 < score.ranks * 55);
}

TEST(in_a_loop_the_changed_rank_is_blamed_alone)
{
    struct score score = inject_faults(true);

    assert_true(score.hung > PROGRAMS / 4);
    assert_true(score.named * 100 >= score.hung * 97);
    assert_true(score.alone * 100 >= score.hung * 75);
}

static void scramble_op(struct mg_op *op, uint64_t *seed)
{
    switch (random_below(seed, 40)) {
    case 0:
        op->kind = (uint8_t)random_below(seed, MG_OP_KINDS);
        break;
    case 1:
        op->peer = random_below(seed, 2) ? INT32_MAX : random_below(seed, 12) - 4;
        break;
    case 2:
        op->tag = random_below(seed, 8) - 5;
        break;
    case 3:
        op->seq = random_below(seed, 2) ? UINT64_MAX : (uint64_t)random_below(seed, 4);
        break;
    case 4:
        op->comm_id = (uint64_t)random_below(seed, PROGRAM_COMMS + 2);
        break;
    case 5:
        op->flags = (uint16_t)random_below(seed, 2 * MG_OP_COMPLETE);
        break;
    case 6:
        op->call = (uint16_t)random_below(seed, 1024);
        break;
    default:
        break;
    }
}

static void scramble_comm(struct mg_comm *comm, uint64_t *seed)
{
    int32_t *const numbers[] = { &comm->comm_rank, &comm->size, &comm->remote_size };
    int choice = random_below(seed, 40);

    if (choice < 3)
        *numbers[choice] = random_below(seed, 4) ? random_below(seed, 9) - 1 : INT32_MAX;
    else if (choice == 3)
        comm->kind = (uint8_t)random_below(seed, MG_COMM_KINDS);
    else if (choice == 4)
        comm->flags = (uint8_t)random_below(seed, 16);
    else if (choice == 5)
        comm->digest.seq = random_below(seed, 2) ? UINT64_MAX : 0;
    else if (choice == 6)
        comm->members.count = 0;
    else if (choice == 7)
        comm->neighbours = comm->remote_members = comm->members;
}

static void scramble_rank(struct mg_rank *rank, uint64_t *seed)
{
    struct mg_thread *thread = rank->threads.items;

    if (random_below(seed, 8) == 0) {
        rank->life = (enum mg_life)random_below(seed, MG_LIVES);
        rank->phase = (enum mg_phase)random_below(seed, MG_PHASES);
        rank->thread_level = (enum mg_thread_level)random_below(seed, MG_THREAD_MULTIPLE + 1);
        thread->activity = (enum mg_activity)random_below(seed, MG_ACTIVITIES);
    }
    scramble_op(&thread->call, seed);
    scramble_op(&thread->second, seed);
    MG_EACH (op, thread->recent)
        scramble_op(op, seed);
    MG_EACH (request, rank->requests)
        scramble_op(&request->op, seed);
    MG_EACH (step, rank->trail) {
        struct mg_op op = { step->site,       .comm_id = step->comm_id, .peer = step->peer,
                            .tag = step->tag, .call = step->call,       .kind = step->kind };
        scramble_op(&op, seed);
        *step = mg_step_of(&op);
    }
    MG_EACH (comm, rank->comms)
        scramble_comm(comm, seed);
    MG_EACH (run, rank->runs)
        if (random_below(seed, 20) == 0)
            *run = (struct mg_run){ run->stride, INT32_MAX - run->first, run->count + 1 };
    MG_EACH (channel, rank->channels)
        if (random_below(seed, 20) == 0)
            channel->peer = channel->tag = random_below(seed, 9) - 3;
}

/* The readers check a snapshot's form, but not that it makes sense. */
TEST(nonsense_in_a_snapshot_gives_well_formed_findings)
{
    static struct program program;

    for (uint64_t number = 0; number < 2 * PROGRAMS; number++) {
        uint64_t seed = make_program(&program, number);
        program_break(&program, &seed, (enum fault)(number % FAULTS));
        struct simulator *simulator = simulator_start(&program, seed);
        struct mg_job *job = simulator_job(simulator);
        struct mg_findings findings = { 0 };
        while (simulator_step(simulator) && random_below(&seed, 60))
            continue;
        MG_EACH (rank, job->ranks)
            scramble_rank(rank, &seed);
        if (number % 5 == 0)
            build_forget(job, random_below(&seed, program.ranks));
        mg_hang_find(job, &(struct mg_hang_query){ BUILD_TIMEOUT_MS, number % 2 }, &findings);
        mg_hang_find_mismatches(job, &findings);
        mg_history_blame(job, NULL, &findings);
        mg_hang_describe(job, &findings);
        MG_EACH (finding, findings.all) {
            assert_null(strstr(finding->summary, "(null)"));
            assert_false(mg_rankset_overlaps(&finding->culprits, &finding->victims));
            assert_in_range(finding->sites.count, 0, MG_FINDING_MOST_SITES);
        }
        mg_arena_free(&findings.arena);
        simulator_free(simulator);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_correct_program_is_accused_at_any_cut),
        cmocka_unit_test(every_injected_deadlock_is_found_and_no_other),
        cmocka_unit_test(in_a_loop_the_changed_rank_is_blamed_alone),
        cmocka_unit_test(nonsense_in_a_snapshot_gives_well_formed_findings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
