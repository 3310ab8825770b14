/* Which deaths are put down to memory, and what is said of them. */
#include "unit.h"

#include "calls/calls.h"
#include "postmortem/memory.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

enum { ALLOCATION = 101, SEND = 102, OTHER_LINE = 103, TID = 50, START_MS = 1000000 };

static struct mg_job job;
static struct mg_findings findings;
static struct mg_rank *rank;
static struct mg_death *death;
static struct mg_refusal *refusal;
static struct mg_memory_stock *at_death;

/* Rank 0 of 3 is refused 2 GiB under 1 GiB, and at once faults on a null pointer. */
static void start(void)
{
    mg_arena_free(&job.arena);
    mg_arena_free(&findings.arena);
    job = (struct mg_job){ .world_size = 3 };
    findings = (struct mg_findings){ 0 };
    MG_PUSH(&job.arena, job.hosts)->name = "node07";
    for (int32_t world_rank = 0; world_rank < job.world_size; world_rank++) {
        rank = MG_PUSH(&job.arena, job.ranks);
        *rank = (struct mg_rank){ .world_rank = world_rank, .phase = MG_PHASE_RUNNING };
        *MG_PUSH(&job.arena, rank->runs) = (struct mg_run){ 2, -1, 3 };
        *MG_PUSH(&job.arena, rank->comms) = (struct mg_comm){
            .id = 7, .comm_rank = 2 - world_rank, .size = 3, .members = { 0, 1 }
        };
    }
    rank = job.ranks.items;
    rank->memory = MG_NEW(&job.arena, struct mg_memory, 1);
    rank->death = death = MG_NEW(&job.arena, struct mg_death, 1);
    *death = (struct mg_death){ .kind = MG_DEATH_SIGNAL, .signal = SIGSEGV, .code = SEGV_MAPERR };

    at_death = &rank->memory->at_death;
    *at_death = (struct mg_memory_stock){ .at_ms = START_MS,
                                          .progress = 10,
                                          .tid = TID,
                                          .virtual_bytes = 200 * MIB,
                                          .resident_bytes = 20 * MIB,
                                          .address_limit_bytes = GIB,
                                          .data_limit_bytes = UINT64_MAX };
    rank->memory->refused = 1;
    refusal = rank->memory->refusals;
    *refusal = (struct mg_refusal){ .number = 1,
                                    .items = 1,
                                    .item_bytes = 2 * GIB,
                                    .stock = *at_death,
                                    .frames = { ALLOCATION },
                                    .limit = MG_LIMIT_ADDRESS };
}

static void start_without_refusal(enum mg_death_kind kind)
{
    start();
    *refusal = (struct mg_refusal){ 0 };
    rank->memory->refused = 0;
    *death = (struct mg_death){ .kind = kind };
}

static const struct mg_finding *explain(enum mg_finding_kind kind)
{
    struct mg_finding *finding = mg_findings_add(&findings, kind, "rank 0 failed");
    finding->culprits = mg_rankset_of(&findings.arena, 0);
    mg_findings_add_note(&findings, finding, "an earlier note");
    mg_postmortem_explain_memory(&job, rank, &findings, finding);
    return finding;
}

static bool is_blamed(void)
{
    return explain(MG_FINDING_CRASH)->kind == MG_FINDING_OUT_OF_MEMORY;
}

static const char *notes_of(const struct mg_finding *finding)
{
    const char *text = "";
    MG_EACH (note, finding->notes)
        text = mg_arena_printf(&findings.arena, "%s%s\n", text, *note);
    return text;
}

TEST(names_size_line_and_limit)
{
    start();
    const struct mg_finding *finding = explain(MG_FINDING_CRASH);
    assert_int_equal(finding->kind, MG_FINDING_OUT_OF_MEMORY);
    assert_contains(finding->summary, "rank 0 was refused 2147483648 bytes");
    assert_contains(finding->notes.items[1], "raise ulimit -v from 1048576 to more than 2301953");
    assert_contains(finding->notes.items[0], "after that, rank 0 failed");
    assert_contains(notes_of(finding), "an earlier note");
    assert_int_equal(finding->sites.items[0].location, ALLOCATION);
}

TEST(fault_must_lie_in_the_missing_block)
{
    start();
    death->address = 2 * GIB - 8;
    assert_true(is_blamed());
    death->address = (uint64_t)-8;
    assert_true(is_blamed());
    death->address = 3 * GIB;
    assert_false(is_blamed());

    refusal->item_bytes = UINT64_C(1) << 62;
    death->address = UINT64_C(0x7f0000000000);
    assert_false(is_blamed());
}

TEST(checked_refusal_is_blamed_only_at_once)
{
    start();
    at_death->progress = 11;
    assert_true(is_blamed());
    at_death->progress = 12;
    assert_false(is_blamed());

    start();
    at_death->at_ms += 60000;
    assert_false(is_blamed());
    assert_contains(notes_of(explain(MG_FINDING_CRASH)), "nothing ties that to this failure");
    refusal->flags = MG_REFUSAL_UNCHECKED;
    assert_true(is_blamed());
}

TEST(recovery_clears_a_refusal)
{
    start();
    refusal->flags = MG_REFUSAL_RELEASED;
    assert_false(is_blamed());
    death->kind = MG_DEATH_EXIT;
    death->signal = 0;
    assert_true(is_blamed());
    refusal->flags = MG_REFUSAL_REPLACED;
    assert_false(is_blamed());
}

TEST(unrelated_deaths_are_never_blamed)
{
    start();
    refusal->flags = MG_REFUSAL_UNCHECKED;
    death->signal = SIGFPE;
    assert_false(is_blamed());
    death->signal = SIGABRT;
    assert_true(is_blamed());
    strcpy(death->text, "free(): invalid pointer");
    assert_false(is_blamed());
    death->text[0] = '\0';
    death->sender_pid = 99;
    assert_false(is_blamed());

    *death = (struct mg_death){ .kind = MG_DEATH_MPI_ERROR, .code = 6, .call = MG_CALL_Send };
    death->flags = MG_DEATH_BAD_ARGUMENT;
    assert_false(is_blamed());
}

TEST(largest_refusal_is_the_cause)
{
    start();
    refusal[1] = refusal[0];
    refusal[1].number = 2;
    refusal[1].item_bytes = 24;
    assert_contains(explain(MG_FINDING_CRASH)->summary, "2147483648 bytes");
}

TEST(ranks_that_were_refused_alike_are_named_together)
{
    start();
    job.ranks.items[1].memory = mg_arena_copy(&job.arena, rank->memory, sizeof *rank->memory);
    job.ranks.items[1].death = death;
    struct mg_finding *finding = mg_findings_add(&findings, MG_FINDING_CRASH, "all crashed");
    mg_rankset_add_span(&findings.arena, &finding->culprits, 0, 2);
    mg_postmortem_explain_memory(&job, rank, &findings, finding);
    assert_contains(finding->summary, "ranks 0-1 were each refused");
    assert_contains(finding->summary, "ranks 0-2 failed in the same place");
}

TEST(any_fault_counts_on_a_thread_of_mpi)
{
    start();
    death->signal = SIGFPE;
    death->tid = TID;
    assert_false(is_blamed());
    mg_locations_intern(&job.arena, &job.locations, ALLOCATION)->owner = MG_OWNER_MPI;
    assert_true(is_blamed());
}

TEST(window_needs_room_for_all_ranks_of_the_host)
{
    start_without_refusal(MG_DEATH_MPI_ERROR);
    death->call = MG_CALL_Win_allocate_shared;
    death->argument_count = 1;
    death->arguments[0].value = 100 * MIB;
    assert_false(is_blamed());
    death->arguments[0].value = 400 * MIB;
    assert_true(is_blamed());
}

TEST(overflow_is_spelt_out)
{
    start();
    refusal->limit = MG_LIMIT_SIZE;
    refusal->items = UINT64_C(1) << 40;
    const struct mg_finding *finding = explain(MG_FINDING_CRASH);
    assert_contains(finding->summary, "1099511627776 x 2147483648 bytes");
    assert_contains(finding->notes.items[1], "overflows");
}

TEST(mpi_that_fails_at_the_limit_is_out_of_memory)
{
    start_without_refusal(MG_DEATH_MPI_ERROR);
    death->call = MG_CALL_Win_allocate;
    assert_false(is_blamed());
    at_death->error_number = ENOMEM;
    assert_true(is_blamed());
    at_death->error_number = 0;
    at_death->virtual_bytes = GIB - MIB;
    assert_contains(explain(MG_FINDING_MPI_ERROR)->summary, "in MPI_Win_allocate");
    death->flags = MG_DEATH_BAD_ARGUMENT;
    assert_false(is_blamed());

    *death = (struct mg_death){ .kind = MG_DEATH_SIGNAL, .signal = SIGSEGV, .code = SEGV_MAPERR };
    assert_false(is_blamed());
}

TEST(kill_needs_evidence)
{
    start_without_refusal(MG_DEATH_NONE);
    for (uint64_t second = 0; second <= 10; second++)
        *MG_PUSH(&job.arena, rank->process.samples) =
            (struct mg_memory_sample){ second * 1000, (second + 1) * 100 * MIB, 2 * GIB };
    rank->memory->heap_bytes = 1001 * MIB;
    rank->memory->holders[0] = (struct mg_holder){ MIB, 1, .frames = { OTHER_LINE } };
    rank->memory->holders[1] = (struct mg_holder){ 600 * MIB, 6, .frames = { ALLOCATION } };
    rank->memory->holders[2] = (struct mg_holder){ 400 * MIB, 4, .frames = { ALLOCATION } };

    const struct mg_finding *finding = explain(MG_FINDING_KILLED);
    assert_int_equal(finding->kind, MG_FINDING_KILLED);
    assert_contains(notes_of(finding), "growing by 100.0 MiB/s");
    assert_contains(notes_of(finding), "1048576000 bytes (1000.0 MiB) in 10 blocks");
    assert_int_equal(finding->sites.count, 1);

    job.hosts.items[0].oom_kills = 1;
    job.hosts.items[0].cgroup_limit_bytes = GIB;
    finding = explain(MG_FINDING_KILLED);
    assert_int_equal(finding->kind, MG_FINDING_OUT_OF_MEMORY);
    assert_contains(finding->notes.items[0], "node07 allows 1073741824 bytes");
}

static void add_channel(int32_t world_rank, enum mg_channel_kind kind, int32_t peer_world_rank,
                        int32_t tag, uint64_t count)
{
    job.ranks.items[world_rank].peer_base = world_rank; /* as in a loaded job */
    *MG_PUSH(&job.arena, job.ranks.items[world_rank].channels) =
        (struct mg_channel){ 7,
                             2 - peer_world_rank - world_rank,
                             tag,
                             count,
                             64,
                             SEND,
                             MG_CALL_Send,
                             .kind = (uint8_t)kind };
}

TEST(floods_are_told_by_sender)
{
    start();
    add_channel(1, MG_CHANNEL_SENT, 0, 5, 90000);
    add_channel(0, MG_CHANNEL_RECEIVED, 1, 5, 89990);
    add_channel(2, MG_CHANNEL_SENT, 0, 5, 70000);
    add_channel(0, MG_CHANNEL_RECEIVED, 2, 5, 100);
    add_channel(2, MG_CHANNEL_SENT, 1, 5, 80000);

    const struct mg_finding *finding = explain(MG_FINDING_CRASH);
    assert_contains(notes_of(finding), "rank 0 has not received 69900 messages from rank 2");
    assert_null(strstr(notes_of(finding), "rank 1"));
    assert_true(mg_rankset_has(&finding->sites.items[1].ranks, 2));

    rank->comms.items[0].flags = MG_COMM_UNCOUNTED;
    assert_null(strstr(notes_of(explain(MG_FINDING_CRASH)), "not received"));
}

TEST(leaked_objects_explain_only_a_failure_of_mpi)
{
    start_without_refusal(MG_DEATH_MPI_ERROR);
    *MG_PUSH(&job.arena, rank->origins) =
        (struct mg_origin){ OTHER_LINE, 1, MG_CALL_Comm_dup, .resource = MG_RESOURCE_COMM };
    *MG_PUSH(&job.arena, rank->origins) =
        (struct mg_origin){ ALLOCATION, 2044, MG_CALL_Comm_split, .resource = MG_RESOURCE_COMM };

    const struct mg_finding *finding = explain(MG_FINDING_MPI_ERROR);
    assert_int_equal(finding->kind, MG_FINDING_MPI_ERROR);
    assert_contains(finding->notes.items[0], "2044 communicators from MPI_Comm_split");
    assert_int_equal(finding->sites.count, 1);

    death->flags = MG_DEATH_BAD_ARGUMENT;
    assert_int_equal(explain(MG_FINDING_MPI_ERROR)->sites.count, 0);
}

static const char *mentions(enum mg_finding_kind kind)
{
    struct mg_finding *finding = mg_findings_add(&findings, kind, "rank 1 is at fault");
    finding->culprits = mg_rankset_of(&findings.arena, 1);
    mg_postmortem_mention_memory(&job, &findings, finding);
    assert_int_equal(finding->kind, kind);
    return notes_of(finding);
}

TEST(hang_mentions_a_refusal_in_the_stuck_call)
{
    start();
    struct mg_thread *thread = MG_PUSH(&job.arena, rank->threads);
    *thread = (struct mg_thread){ .tid = TID, .activity = MG_ACTIVITY_IN_CALL, .progress = 11 };
    assert_string_equal(mentions(MG_FINDING_STALL), "");
    refusal->call = MG_CALL_Recv;
    refusal->stock.progress = 11;
    assert_contains(mentions(MG_FINDING_STALL), "raise ulimit -v");
    thread->progress = 13;
    assert_string_equal(mentions(MG_FINDING_STALL), "");
}

TEST(ending_mentions_only_marked_growth)
{
    start_without_refusal(MG_DEATH_NONE);
    for (uint64_t second = 0; second <= 10; second++)
        *MG_PUSH(&job.arena, rank->process.samples) =
            (struct mg_memory_sample){ second * 1000, second ? GIB : MIB, 4 * GIB };
    assert_string_equal(mentions(MG_FINDING_TERMINATED), "");
    rank->process.samples.items[10].resident_bytes = 2 * GIB;
    assert_contains(mentions(MG_FINDING_TERMINATED), "rank 0's resident size was 2147483648");
}

TEST(scribbled_figures_are_harmless)
{
    for (int byte = 0; byte < 256; byte++) {
        start();
        memset(rank->memory, byte, sizeof *rank->memory);
        mg_memory_sanitize(rank->memory);
        assert_true(refusal->allocator < MG_ALLOCATORS && refusal->limit < MG_LIMITS);
        assert_non_null(explain(byte % 2 ? MG_FINDING_KILLED : MG_FINDING_CRASH)->summary);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_size_line_and_limit),
        cmocka_unit_test(fault_must_lie_in_the_missing_block),
        cmocka_unit_test(checked_refusal_is_blamed_only_at_once),
        cmocka_unit_test(recovery_clears_a_refusal),
        cmocka_unit_test(unrelated_deaths_are_never_blamed),
        cmocka_unit_test(largest_refusal_is_the_cause),
        cmocka_unit_test(ranks_that_were_refused_alike_are_named_together),
        cmocka_unit_test(any_fault_counts_on_a_thread_of_mpi),
        cmocka_unit_test(window_needs_room_for_all_ranks_of_the_host),
        cmocka_unit_test(overflow_is_spelt_out),
        cmocka_unit_test(mpi_that_fails_at_the_limit_is_out_of_memory),
        cmocka_unit_test(kill_needs_evidence),
        cmocka_unit_test(floods_are_told_by_sender),
        cmocka_unit_test(leaked_objects_explain_only_a_failure_of_mpi),
        cmocka_unit_test(hang_mentions_a_refusal_in_the_stuck_call),
        cmocka_unit_test(ending_mentions_only_marked_growth),
        cmocka_unit_test(scribbled_figures_are_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
