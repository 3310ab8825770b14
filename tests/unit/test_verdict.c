/* Which finding is the cause, and which deaths merely followed from it. */
#include "unit.h"

#include "base/options.h"
#include "calls/calls.h"
#include "death_builder.h"
#include "verdict/verdict.h"

#include <signal.h>
#include <string.h>

static struct mg_job *job;
static uint64_t here, there;

/* Ranks that have just made progress, so that nothing looks hung. */
static void begin(int32_t world_size)
{
    job = build_job(world_size);
    here = build_line(job, "solve", "solver.c", 24);
    there = build_line(job, "write_step", "output.c", 80);
    for (int32_t i = 0; i < world_size; i++)
        build_still(job, i, 0);
}

/* `expected` is the kind and culprits of every finding: "crash [1], early_exit [0]". */
static const char *expect(const char *expected)
{
    const char *text = verdict_text(job), *heads = "";
    for (const char *line = text; *line; line += *line == '\n') {
        heads = mg_arena_printf(&job->arena, "%s%s%.*s", heads, *heads ? ", " : "",
                                (int)strcspn(line, "]") + 1, line);
        line += strcspn(line, "\n");
    }
    assert_string_equal(heads, expected);
    return text;
}

static struct mg_death *fail_in(int32_t world_rank, uint16_t call, uint64_t at_ms, uint32_t flags)
{
    struct mg_death *death = build_death(job, world_rank, MG_DEATH_MPI_ERROR, at_ms, here);
    death->call = call;
    death->call_site = here;
    death->flags |= flags;
    return death;
}

TEST(a_healthy_job_has_no_finding_in_any_phase)
{
    begin(2);
    for (int phase = MG_PHASE_BEFORE_INIT; phase < MG_PHASES; phase++) {
        build_rank(job, 0)->phase = build_rank(job, 1)->phase = phase;
        expect("");
    }
    build_kill(job, 0, SIGSEGV, 0, MG_WAVE_FIRST); /* in a program that it went on to exec */
    build_kill(job, 1, 0, 0, MG_WAVE_UNKNOWN);
    job->hosts.items[0].ending_signal = SIGTERM;
    expect("");
}

TEST(a_rank_that_execs_is_not_dead)
{
    begin(2);
    build_kill(job, 0, 0, 0, MG_WAVE_UNKNOWN);
    build_rank(job, 0)->death->replaced = true;
    build_rank(job, 1)->life = MG_LIFE_GONE;
    build_rank(job, 1)->process.wait_status = 0;
    expect("");
}

TEST(ranks_killed_after_a_crash_are_not_blamed)
{
    begin(3);
    build_crash(job, 1, 0, here);
    build_release(job, 1, 200);
    build_kill(job, 0, SIGKILL, 201, MG_WAVE_FIRST);
    build_kill(job, 2, SIGTERM, 1200, MG_WAVE_LATER);
    expect("crash [1]");
}

TEST(a_slot_that_is_still_being_written_waits_its_turn)
{
    begin(2);
    build_crash(job, 1, 0, here)->flags = 0;
    expect("");
    build_rank(job, 1)->life = MG_LIFE_GONE;
    expect("crash [1]");
}

TEST(a_thousand_crashes_on_one_line_are_one_finding)
{
    begin(1000);
    for (int32_t i = 0; i < 1000; i++)
        build_crash(job, i, (uint64_t)(1000 - i), here);
    expect("crash [0-999]");
}

TEST(only_failures_before_the_first_release_are_findings_of_their_own)
{
    begin(3);
    build_crash(job, 2, 0, here);
    build_release(job, 2, 200);
    build_death(job, 1, MG_DEATH_EXIT, 100, there);
    build_crash(job, 0, 210, there)->signal = SIGPIPE;
    expect("crash [2], early_exit [1]");
}

TEST(many_places_are_summed_up)
{
    begin(8);
    for (int32_t i = 0; i < 8; i++)
        build_crash(job, i, (uint64_t)i, build_line(job, "f", "f.c", (uint32_t)i + 1));
    assert_contains(expect("crash [0], crash [1], crash [2], crash [3]"), "ranks 4-7 failed too");
}

TEST(a_held_rank_is_a_crash_and_no_stall)
{
    begin(2);
    build_crash(job, 1, 0, here)->flags |= MG_DEATH_HELD;
    build_enter(job, 0, barrier_op(MG_COMM_ID_WORLD, there));
    build_still(job, 0, BUILD_STILL_MS);
    build_still(job, 1, BUILD_STILL_MS);
    assert_contains(expect("crash [1]"), "gdb -p");
}

TEST(an_error_that_a_kill_caused_is_no_finding)
{
    begin(3);
    fail_in(0, MG_CALL_Recv, 0, 0);
    build_kill(job, 1, SIGKILL, 3, MG_WAVE_FIRST);
    expect("killed [1]");
}

TEST(an_error_passed_on_by_a_collective_is_no_finding)
{
    begin(3);
    fail_in(0, MG_CALL_Bcast, 0, 0);
    fail_in(2, MG_CALL_Bcast, 1, MG_DEATH_TRUNCATED);
    expect("mpi_error [2]");
}

static void disagree_on_a_broadcast(void)
{
    begin(3);
    for (int32_t i = 0; i < 3; i++) {
        struct mg_op op = bcast_op(MG_COMM_ID_WORLD, 0, here);
        op.elements = i == 2 ? 40 : 50;
        op.bytes = op.elements * sizeof(int);
        build_enter(job, i, op);
        build_still(job, i, 0);
    }
}

TEST(an_error_that_a_mismatch_explains_is_one_finding)
{
    disagree_on_a_broadcast();
    fail_in(2, MG_CALL_Bcast, 0, MG_DEATH_TRUNCATED);
    const char *text = expect("mismatch [2]");
    assert_contains(text, "40");
    assert_contains(text, "50");
    assert_null(strstr(text, "not notice"));
    assert_contains(text, "as a result, rank 2 failed in MPI_Bcast");

    job->check = MG_CHECK_OFF;
    expect("mpi_error [2]");
}

TEST(an_invalid_argument_explains_a_mismatch)
{
    disagree_on_a_broadcast();
    fail_in(2, MG_CALL_Bcast, 0, MG_DEATH_BAD_ARGUMENT);
    assert_contains(expect("mpi_error [2]"), "the ranks disagree on this call");
}

TEST(a_mismatch_comes_before_the_end_of_the_job)
{
    disagree_on_a_broadcast();
    for (int32_t i = 0; i < 3; i++) {
        build_leave(job, i);
        build_kill(job, i, SIGTERM, 0, MG_WAVE_FIRST);
    }
    expect("mismatch [2], terminated []");
}

TEST(a_kill_is_told_from_the_launchers_answer_to_it)
{
    begin(3);
    build_kill(job, 0, SIGKILL, 0, MG_WAVE_LATER);
    build_kill(job, 1, SIGKILL, 1, MG_WAVE_FIRST);
    build_kill(job, 2, SIGKILL, 2, MG_WAVE_LATER);
    expect("killed [1]");

    job->mpi_library = "Open MPI v4.1.4"; /* whose launcher is not that quick */
    expect("terminated []");

    job->mpi_library = "MPICH";
    build_kill(job, 0, SIGKILL, 0, MG_WAVE_FIRST);
    expect("terminated []");
}

TEST(a_rank_that_is_slow_to_die_has_not_outlived_the_others)
{
    begin(3);
    job->mpi_library = "Open MPI v4.1.4";
    build_kill(job, 0, SIGKILL, 0, MG_WAVE_FIRST);
    build_kill(job, 1, SIGKILL, 2, MG_WAVE_FIRST);
    build_kill(job, 2, SIGKILL, 120, MG_WAVE_FIRST);
    expect("terminated []");
    build_kill(job, 2, SIGKILL, 120, MG_WAVE_LATER);
    expect("killed [0-1]");
}

TEST(ranks_that_die_together_blame_nobody)
{
    begin(2);
    build_kill(job, 0, SIGKILL, 0, MG_WAVE_FIRST);
    build_kill(job, 1, SIGKILL, 4, MG_WAVE_UNKNOWN);
    expect("terminated []");
    job->hosts.items[0].oom_kills = 1;
    *MG_PUSH(&job->arena, build_rank(job, 1)->process.samples) =
        (struct mg_memory_sample){ .resident_bytes = 1 << 30 };
    expect("out_of_memory [1]");
}

TEST(a_rank_that_resists_sigterm_is_not_the_culprit)
{
    begin(3);
    build_kill(job, 0, SIGTERM, 0, MG_WAVE_FIRST);
    build_kill(job, 1, SIGKILL, 10, MG_WAVE_LATER);
    assert_contains(expect("terminated []"), "by SIGTERM");
}

TEST(a_kill_is_found_among_hosts)
{
    begin(4);
    build_host(job, "node08", 2);
    build_kill(job, 0, SIGKILL, 0, MG_WAVE_FIRST); /* this host's clock is behind */
    build_kill(job, 1, SIGKILL, 0, MG_WAVE_FIRST);
    build_kill(job, 2, SIGKILL, 21, MG_WAVE_LATER);
    build_kill(job, 3, SIGKILL, 20, MG_WAVE_FIRST);
    expect("killed [3]");
    build_kill(job, 2, SIGKILL, 21, MG_WAVE_FIRST);
    expect("terminated []");
}

TEST(a_lone_rank_of_a_host_is_named_if_other_hosts_outlive_it)
{
    begin(3);
    build_host(job, "node08", 2);
    build_kill(job, 2, 0, 0, MG_WAVE_FIRST);
    assert_contains(expect("killed [2]"), "probably of SIGKILL");
    build_kill(job, 2, SIGKILL, 0, MG_WAVE_FIRST);
    build_kill(job, 0, SIGTERM, 250, MG_WAVE_FIRST);
    build_kill(job, 1, SIGKILL, 255, MG_WAVE_LATER);
    expect("killed [2]");
}

TEST(an_unusual_signal_is_a_crash_only_if_the_others_lived)
{
    begin(2);
    build_kill(job, 1, SIGALRM, 0, MG_WAVE_FIRST);
    assert_contains(expect("crash [1]"), "SIGALRM");
    build_kill(job, 0, SIGALRM, 0, MG_WAVE_FIRST);
    expect("terminated []");
}

static void end_while_waiting(uint64_t waited_ms)
{
    begin(3);
    build_enter(job, 0, barrier_op(MG_COMM_ID_WORLD, here));
    build_enter(job, 1, barrier_op(MG_COMM_ID_WORLD, here));
    for (int32_t i = 0; i < 3; i++) {
        build_still(job, i, waited_ms);
        build_kill(job, i, SIGINT, 0, MG_WAVE_FIRST);
    }
}

TEST(the_hang_is_the_finding_when_a_hung_job_is_ended)
{
    end_while_waiting(BUILD_TIMEOUT_MS + 1);
    assert_contains(expect("stall [2]"), "then the job was ended from outside by SIGINT");
    build_enter(job, 2, allreduce_op(MG_COMM_ID_WORLD, there));
    build_still(job, 2, 5000);
    expect("deadlock [2]");
}

TEST(a_wait_short_of_the_timeout_is_only_mentioned)
{
    end_while_waiting(30000);
    assert_contains(expect("terminated []"), "it may have been hung");
}

TEST(unknowns_name_hosts_ranks_and_gaps)
{
    begin(6);
    build_forget(job, 4);
    build_forget(job, 5);
    build_rank(job, 1)->gaps = MG_GAP_REQUESTS;
    build_host(job, "node08", 2);
    MG_EACH (host, job->hosts)
        *MG_PUSH(&job->arena, host->remarks) = "ptrace is denied";
    build_host(job, "node09", 4)->silent = true;

    struct mg_findings findings = { 0 };
    mg_verdict_describe(job, &findings);
    assert_true(findings.unknowns.count >= 4);
    assert_string_equal(findings.unknowns.items[0], "host node09 stayed silent");
    assert_contains(findings.unknowns.items[1], "nothing is known of ranks 4-5");
    assert_contains(findings.unknowns.items[2], "rank 1: the table of requests overflowed");
    assert_string_equal(findings.unknowns.items[3], "hosts node07, node08: ptrace is denied");
    mg_arena_free(&findings.arena);
}

static void orphan(void)
{
    *MG_PUSH(&job->arena, job->hosts.items[0].remarks) = MG_REMARK_ORPHANED;
}

TEST(what_follows_from_the_launchers_death_is_nobodys_fault)
{
    begin(2);
    orphan();
    fail_in(1, MG_CALL_Barrier, 0, 0);
    assert_contains(expect("terminated []"), "the launcher died on node07 while the job ran");
    assert_contains(verdict_text(job), "only afterwards rank 1 failed in MPI_Barrier");
    build_crash(job, 1, 0, here)->signal = SIGPIPE;
    expect("terminated []");
    build_death(job, 1, MG_DEATH_EXIT, 0, here)->flags &= ~(uint32_t)MG_DEATH_MAIN_THREAD;
    expect("terminated []");
}

TEST(a_launcher_whose_status_is_lost_is_not_said_to_have_died_or_left)
{
    begin(2);
    *MG_PUSH(&job->arena, job->hosts.items[0].remarks) = MG_REMARK_VANISHED;
    fail_in(1, MG_CALL_Barrier, 0, 0);
    assert_contains(expect("terminated []"), "the launcher ended before its ranks");
}

TEST(an_orphans_own_fault_is_still_its_own)
{
    begin(2);
    orphan();
    build_crash(job, 1, 0, here);
    expect("crash [1]");
    fail_in(1, MG_CALL_Send, 0, MG_DEATH_BAD_ARGUMENT);
    expect("mpi_error [1]");
    build_death(job, 1, MG_DEATH_EXIT, 0, here);
    expect("early_exit [1]");
}

static int free_job(void **state)
{
    (void)state;
    build_free(job);
    return 0;
}

#define CASE(name) cmocka_unit_test_teardown(name, free_job)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_healthy_job_has_no_finding_in_any_phase),
        CASE(a_rank_that_execs_is_not_dead),
        CASE(what_follows_from_the_launchers_death_is_nobodys_fault),
        CASE(a_launcher_whose_status_is_lost_is_not_said_to_have_died_or_left),
        CASE(an_orphans_own_fault_is_still_its_own),
        CASE(ranks_killed_after_a_crash_are_not_blamed),
        CASE(a_slot_that_is_still_being_written_waits_its_turn),
        CASE(a_thousand_crashes_on_one_line_are_one_finding),
        CASE(only_failures_before_the_first_release_are_findings_of_their_own),
        CASE(many_places_are_summed_up),
        CASE(a_held_rank_is_a_crash_and_no_stall),
        CASE(an_error_that_a_kill_caused_is_no_finding),
        CASE(an_error_passed_on_by_a_collective_is_no_finding),
        CASE(an_error_that_a_mismatch_explains_is_one_finding),
        CASE(an_invalid_argument_explains_a_mismatch),
        CASE(a_mismatch_comes_before_the_end_of_the_job),
        CASE(a_kill_is_told_from_the_launchers_answer_to_it),
        CASE(a_rank_that_is_slow_to_die_has_not_outlived_the_others),
        CASE(ranks_that_die_together_blame_nobody),
        CASE(a_rank_that_resists_sigterm_is_not_the_culprit),
        CASE(a_kill_is_found_among_hosts),
        CASE(a_lone_rank_of_a_host_is_named_if_other_hosts_outlive_it),
        CASE(an_unusual_signal_is_a_crash_only_if_the_others_lived),
        CASE(the_hang_is_the_finding_when_a_hung_job_is_ended),
        CASE(a_wait_short_of_the_timeout_is_only_mentioned),
        CASE(unknowns_name_hosts_ranks_and_gaps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
