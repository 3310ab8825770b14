/* Stragglers, the job's rhythm and its profile, on built jobs. */
#include "pace_builder.h"
#include "unit.h"

#include "calls/calls.h"
#include "pace/profile.h"
#include "pace/rhythm.h"
#include "pace/straggler.h"
#include "report/pace.h"
#include "snapshot/file/file.h"
#include "verdict/verdict.h"

#include <stdlib.h>

enum { MINUTE_MS = 60000 };

static struct mg_findings findings;

static int forget_findings(void **state)
{
    (void)state;
    mg_arena_free(&findings.arena);
    findings = (struct mg_findings){ 0 };
    return 0;
}

static struct mg_op reduction(struct mg_job *job, uint64_t comm_id)
{
    return allreduce_op(comm_id, build_line(job, "step", "solver.c", 40));
}

/* From that interval on, ranks `first` to `last` hardly wait, and the others wait for them. */
static void slow_down(struct mg_job *job, int32_t first, int32_t last, size_t interval)
{
    for (int32_t rank = 0; rank < job->world_size; rank++) {
        build_waiting(job, rank, interval, rank >= first && rank <= last ? 1 : 92);
        build_share(job, rank, reduction(job, MG_COMM_ID_WORLD));
    }
}

static struct mg_job *job_with_slow_rank_3(void)
{
    struct mg_job *job = build_paced_job(4, 4, 10000, 10);
    slow_down(job, 3, 3, 36);
    build_slowdown(job, 36, 14);
    return job;
}

/* Frees the job. Returns the culprits, or "" if there is no straggler. */
static const char *stragglers_of(struct mg_job *job)
{
    forget_findings(NULL);
    bool found = mg_straggler_find(job, &findings);
    build_free(job);
    return found ? mg_rankset_format(&findings.arena, &findings.all.items[0].culprits) : "";
}

static const char *notes_of(const struct mg_finding *finding)
{
    const char *text = "";
    MG_EACH (note, finding->notes)
        text = mg_arena_printf(&findings.arena, "%s%s\n", text, *note);
    return text;
}

TEST(a_straggler_is_named_with_its_onset_and_its_function)
{
    struct mg_job *job = job_with_slow_rank_3();
    uint64_t line = build_line(job, "chemistry", "solver.c", 12);
    build_sightings(job, 3, build_line(job, "output", "solver.c", 70), 2);
    build_sightings(job, 3, build_line(job, "chemistry", "solver.c", 11), 3);
    build_sightings(job, 3, line, 5);

    assert_string_equal(stragglers_of(job), "3");
    const struct mg_finding *finding = findings.all.items;
    assert_string_equal(finding->summary,
                        "rank 3 on node07 has held the job back for 4 min: the others wait 92% of "
                        "the time, and the pace is 1/14 of what it was");
    assert_int_equal(finding->severity, MG_SEVERITY_WARNING);
    assert_int_equal(finding->sites.count, 2);
    assert_int_equal(finding->sites.items[0].location, line);
    assert_string_equal(finding->sites.items[0].state, "in 8 of 10 samples");
    assert_string_equal(finding->sites.items[1].state, "mostly in MPI_Allreduce");
    assert_contains(notes_of(finding), "has a core to itself, and more work");
}

static const char *cause_of(struct mg_sightings given)
{
    struct mg_job *job = build_paced_job(4, 4, 1000, 50);
    for (int32_t rank = 0; rank < 4; rank++)
        build_share(job, rank, reduction(job, MG_COMM_ID_WORLD));
    build_waiting(job, 3, 0, 1);
    struct mg_sightings *sightings = build_sightings(job, 3, build_line(job, "f", "f.c", 1), 8);
    memcpy(given.spots, sightings->spots, sizeof given.spots);
    given.spot_count = sightings->spot_count;
    given.service.span_ms = 1000;
    *sightings = given;
    assert_string_equal(stragglers_of(job), "3");
    return notes_of(findings.all.items);
}

TEST(a_slower_host_is_told_from_more_work)
{
    static const struct {
        struct mg_sightings sightings;
        const char *notes;
    } cases[] = {
        { { .service = { .run_ms = 500, .queued_ms = 500 } },
          "it shares its core: it waits for it 50% of the time\n" },
        { { .service = { .run_ms = 400, .queued_ms = 600, .throttled_ms = 600 } },
          "it is throttled: its cgroup is over its CPU quota 60% of the time\n" },
        { { .service = { .run_ms = 1000 }, .clock_mhz = 800, .full_clock_mhz = 2400 },
          "it is throttled: its core runs at 800 of 2400 MHz\n" },
        { { .service = { .run_ms = 300, .major_faults = 400 } },
          "it is paging: 400 major page faults a second stop it 70% of the time\n" },
        { { .service = { .run_ms = 200 }, .in_disk_wait = 0x3f, .blocked = "blocked in fsync" },
          "it waits for I/O 80% of the time: blocked in fsync\n" },
        { { .service = { .run_ms = 300 } },
          "it is outside MPI 99% of the time; the samples do not show why\n" },
    };
    for (size_t i = 0; i < MG_LENGTH(cases); i++)
        assert_string_equal(cause_of(cases[i].sightings), cases[i].notes);
    assert_contains(
        cause_of((struct mg_sightings){ .service = { .run_ms = 740, .queued_ms = 260 } }),
        "it also has more work");
}

TEST(ranks_downstream_in_a_halo_are_victims)
{
    for (int by_requests = 0; by_requests < 2; by_requests++) {
        struct mg_job *job = build_paced_job(12, 1, 1000, 70);
        uint64_t line = build_line(job, "halo", "solver.c", 27);
        build_waiting(job, 5, 0, 2);
        for (int32_t rank = 0; rank < 12; rank++) {
            struct mg_op receive = recv_op(MG_COMM_ID_WORLD, (rank + 11) % 12, 0, line);
            build_call(job, rank, receive);
            build_share(job, rank,
                        by_requests ? plain_op(MG_CALL_Waitall, MG_OP_WAIT_ALL, line) : receive);
        }
        assert_string_equal(stragglers_of(job), "5");
        assert_string_equal(mg_rankset_format(&findings.arena, &findings.all.items[0].victims),
                            "0-4,6-11");
    }
}

TEST(slow_ranks_that_never_wait_for_each_other_are_named_together)
{
    struct mg_job *job = build_paced_job(16, 4, 1000, 92);
    for (int32_t rank = 0; rank < 16; rank++) {
        if (rank / 4 == 2)
            build_waiting(job, rank, 0, 0);
        else
            build_share(job, rank, reduction(job, MG_COMM_ID_WORLD));
    }
    assert_string_equal(stragglers_of(job), "8-11");
    assert_contains(notes_of(findings.all.items), "all the ranks of node09");
}

TEST(hosts_that_began_at_different_times_are_aligned_at_the_end)
{
    struct mg_job *job = build_paced_job(4, 2, 1000, 10);
    slow_down(job, 3, 3, 40);
    job->hosts.items[1].intervals.items[0].duration_ms = 7000;
    assert_string_equal(stragglers_of(job), "3");
    assert_contains(findings.all.items[0].summary, "for 20 s");
}

TEST(a_balanced_job_has_no_straggler_however_much_it_waits)
{
    struct mg_job *job = build_paced_job(4, 4, 1000, 92);
    slow_down(job, -1, -1, 0);
    build_waiting(job, 2, 0, 75);
    assert_string_equal(stragglers_of(job), "");
}

TEST(workers_do_not_hold_back_their_master)
{
    struct mg_job *job = build_paced_job(4, 4, 1000, 2);
    build_waiting(job, 0, 0, 99);
    build_share(job, 0,
                recv_op(MG_COMM_ID_WORLD, MG_PEER_ANY, 0, build_line(job, "serve", "f.c", 1)));
    assert_string_equal(stragglers_of(job), "");
}

TEST(a_busy_rank_that_nobody_waits_for_is_no_straggler)
{
    struct mg_job *job = build_paced_job(4, 4, 1000, 90);
    build_comm(job, 2, MG_COMM_INTRA, "", (int32_t[]){ 0, 1, 2 }, 3);
    for (int32_t rank = 0; rank < 3; rank++)
        build_share(job, rank, reduction(job, 2));
    build_waiting(job, 3, 0, 0);
    assert_string_equal(stragglers_of(job), "");
}

TEST(a_short_or_a_past_imbalance_is_no_straggler)
{
    struct mg_job *job = build_paced_job(4, 4, 1000, 10);
    slow_down(job, 0, 0, 56);
    assert_string_equal(stragglers_of(job), "");

    job = build_paced_job(4, 4, 1000, 10);
    slow_down(job, 0, 0, 0);
    for (int32_t rank = 0; rank < 4; rank++)
        build_waiting(job, rank, 35, 10);
    assert_string_equal(stragglers_of(job), "");
}

TEST(a_gap_that_chance_explains_is_no_straggler)
{
    for (uint64_t samples = 0; samples < 2; samples++) {
        struct mg_job *job = build_paced_job(4, 4, 1000, 50);
        for (int32_t rank = 0; rank < 4; rank++)
            build_share(job, rank, reduction(job, MG_COMM_ID_WORLD));
        build_waiting(job, 1, 0, 15);
        for (size_t i = 0; i < BUILD_INTERVALS; i++)
            job->hosts.items[0].intervals.items[i].samples = samples || i % 6 == 0;
        assert_string_equal(stragglers_of(job), samples ? "1" : "");
    }
}

TEST(only_an_ended_job_gets_the_finding_unasked)
{
    struct mg_job *job = job_with_slow_rank_3();
    mg_verdict_find(job, &findings);
    assert_int_equal(findings.all.count, 0);

    build_time_limit(job);
    build_rank(job, 1)->process.pace->loop_calls = 2000000;
    build_rank(job, 1)->process.shares.items[0].in_loop = true;
    mg_verdict_find(job, &findings);
    assert_int_equal(findings.all.count, 2);
    assert_int_equal(findings.all.items[0].kind, MG_FINDING_STRAGGLER);
    assert_int_equal(findings.all.items[1].kind, MG_FINDING_TERMINATED);
    assert_contains(notes_of(&findings.all.items[1]), "a rank made 7.1 MPI calls a second");
    assert_contains(
        notes_of(&findings.all.items[1]),
        "the last 2.0 million calls of rank 1 repeat the same one: MPI_Allreduce at solver.c:40");
    build_free(job);
}

/* Rank 1 has been missing from a barrier for 20 s when the job is ended. */
static enum mg_finding_kind verdict_after(uint64_t calls, uint64_t longest_pause_ms)
{
    struct mg_job *job = build_paced_job(2, 2, 1000, 10);
    slow_down(job, 1, 1, 40);
    build_enter(job, 0, barrier_op(MG_COMM_ID_WORLD, build_line(job, "main", "solver.c", 50)));
    MG_EACH (rank, job->ranks) {
        build_still(job, rank->world_rank, 20000);
        rank->process.pace->calls = calls;
        rank->process.pace->longest_pause_ms = longest_pause_ms;
    }
    build_time_limit(job);
    forget_findings(NULL);
    mg_verdict_find(job, &findings);
    build_free(job);
    assert_int_equal(findings.all.count, 1);
    return findings.all.items[0].kind;
}

TEST(a_wait_far_outside_the_rhythm_is_a_stall)
{
    assert_int_equal(verdict_after(1000, 100), MG_FINDING_STALL);
    assert_true(mg_rankset_has(&findings.all.items[0].culprits, 1));
    assert_int_equal(verdict_after(1000, 15000), MG_FINDING_TERMINATED);
    assert_int_equal(verdict_after(5, 100), MG_FINDING_TERMINATED);
}

TEST(the_automatic_timeout_follows_the_longest_pause)
{
    static const uint64_t cases[][3] = {
        { 5, 100, 5 * MINUTE_MS },
        { 1000, 100, 10000 },
        { 1000, 20000, 80000 },
        { 1000, 2 * MINUTE_MS, 5 * MINUTE_MS },
        { 5, 10 * MINUTE_MS, 20 * MINUTE_MS },
    };
    for (size_t i = 0; i < MG_LENGTH(cases); i++)
        assert_int_equal(mg_rhythm_auto_timeout_ms((struct mg_rhythm){ cases[i][0], cases[i][1] }),
                         cases[i][2]);
}

static void store_and_load(const struct mg_job *job, struct mg_job *loaded)
{
    char *contents;
    size_t bytes;
    FILE *out = open_memstream(&contents, &bytes);
    assert_true(mg_snapshot_write(out, job));
    fclose(out);
    assert_null(mg_snapshot_merge(loaded, contents, bytes));
    mg_snapshot_finish(loaded);
    free(contents);
}

TEST(the_summary_of_a_stored_job_has_its_shares)
{
    struct mg_job *job = build_paced_job(4, 2, 1000, 10);
    struct mg_report report = { 0 };
    char text[2000] = "";
    slow_down(job, 3, 3, 0);
    build_sightings(job, 3, build_line(job, "chemistry", "solver.c", 12), 5);
    store_and_load(job, &report.job);
    build_free(job);

    mg_straggler_find(&report.job, &report.findings);
    mg_report_add_profile(&report);
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    assert_true(mg_report_write_summary(out, &report));
    fclose(out);
    assert_contains(text, "69% of 1 min (sampling error +/-3.7 points); least rank 3 (1%)");
    assert_contains(text, "69%  MPI_Allreduce  step  solver.c:40");
    assert_contains(text, "rank 3 (68% of the job's time)");
    assert_contains(text, "would save about 68% (40 s)");
    assert_contains(text, "100.0 MiB in rank 0, 400.0 MiB in all ranks");
    assert_contains(text, "mostly in chemistry at solver.c:12");
    mg_report_free(&report);
}

TEST(each_group_of_a_coupled_job_has_its_own_root)
{
    struct mg_job *job = build_paced_job(6, 6, 1000, 80);
    build_comm(job, 2, MG_COMM_INTRA, "", (int32_t[]){ 0, 1, 2 }, 3);
    build_comm(job, 3, MG_COMM_INTRA, "", (int32_t[]){ 3, 4, 5 }, 3);
    build_waiting(job, 1, 0, 40);
    build_waiting(job, 5, 0, 5);
    for (int32_t rank = 0; rank < 6; rank++)
        build_share(job, rank, reduction(job, 2 + (uint64_t)rank / 3));

    struct mg_roots roots = mg_profile_of(&findings.arena, job).roots;
    assert_int_equal(roots.count, 2);
    assert_string_equal(mg_rankset_format(&findings.arena, &roots.all[0].holders), "5");
    assert_string_equal(mg_rankset_format(&findings.arena, &roots.all[1].holders), "1");
    assert_string_equal(mg_rankset_format(&findings.arena, &roots.all[1].waiters), "0,2");
    build_free(job);
}

static void scramble(void *memory, size_t bytes, uint64_t *seed)
{
    for (size_t i = 0; i < bytes; i++)
        if ((*seed = mg_hash_word(*seed + 1)) % 16 == 0)
            ((unsigned char *)memory)[i] = *seed % 3 ? (unsigned char)(*seed >> 8) : 0;
}

TEST(impossible_samples_name_only_ranks_of_the_job)
{
    FILE *nowhere = fopen("/dev/null", "w");
    for (uint64_t round = 0; round < 500; round++) {
        struct mg_job *job = job_with_slow_rank_3();
        struct mg_report report = { 0 };
        uint64_t seed = round;
        struct mg_sightings *sightings = build_sightings(job, 3, build_line(job, "f", "f.c", 1), 8);
        scramble(&sightings->service, sizeof sightings->service, &seed);
        scramble(job->hosts.items[0].intervals.items + round % 50,
                 round % 3 * sizeof(struct mg_interval), &seed);
        MG_EACH (rank, job->ranks) {
            scramble(rank->process.pace, sizeof *rank->process.pace, &seed);
            scramble(rank->process.shares.items, sizeof *rank->process.shares.items, &seed);
        }
        build_time_limit(job);
        store_and_load(job, &report.job);
        build_free(job);

        mg_verdict_find(&report.job, &report.findings);
        MG_EACH (span, report.findings.all.items[0].culprits.spans)
            assert_in_range(span->last, 0, 3);
        mg_report_add_profile(&report);
        assert_true(mg_report_write_summary(nowhere, &report) &&
                    mg_report_write_json(nowhere, &report));
        mg_report_free(&report);
    }
    fclose(nowhere);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_straggler_is_named_with_its_onset_and_its_function,
                                  forget_findings),
        cmocka_unit_test_teardown(a_slower_host_is_told_from_more_work, forget_findings),
        cmocka_unit_test_teardown(ranks_downstream_in_a_halo_are_victims, forget_findings),
        cmocka_unit_test_teardown(slow_ranks_that_never_wait_for_each_other_are_named_together,
                                  forget_findings),
        cmocka_unit_test_teardown(hosts_that_began_at_different_times_are_aligned_at_the_end,
                                  forget_findings),
        cmocka_unit_test_teardown(a_balanced_job_has_no_straggler_however_much_it_waits,
                                  forget_findings),
        cmocka_unit_test_teardown(workers_do_not_hold_back_their_master, forget_findings),
        cmocka_unit_test_teardown(a_busy_rank_that_nobody_waits_for_is_no_straggler,
                                  forget_findings),
        cmocka_unit_test_teardown(a_short_or_a_past_imbalance_is_no_straggler, forget_findings),
        cmocka_unit_test_teardown(a_gap_that_chance_explains_is_no_straggler, forget_findings),
        cmocka_unit_test_teardown(only_an_ended_job_gets_the_finding_unasked, forget_findings),
        cmocka_unit_test_teardown(a_wait_far_outside_the_rhythm_is_a_stall, forget_findings),
        cmocka_unit_test_teardown(the_automatic_timeout_follows_the_longest_pause, forget_findings),
        cmocka_unit_test_teardown(the_summary_of_a_stored_job_has_its_shares, forget_findings),
        cmocka_unit_test_teardown(each_group_of_a_coupled_job_has_its_own_root, forget_findings),
        cmocka_unit_test_teardown(impossible_samples_name_only_ranks_of_the_job, forget_findings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
