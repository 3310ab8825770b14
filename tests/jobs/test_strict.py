"""Strict mode: each check finds its fault at the right line, and correct programs stay silent."""

import re
import subprocess

import pytest

from harness import PROGRAMS, ROOT
from strict_marks import assert_found_as_marked, finding_at
from test_cluster import obstacle, spread

FATAL = {"ERRORS_ARE_FATAL": "1"}


def test_survivable_misuse(jobs, mpi):
    app = mpi.compile("strict/guilty.c", flags=["-w"])
    job = jobs.run(mpi.launch(2, app), check="strict")
    assert_found_as_marked(job, app)

    repeated = finding_at(job, app, "REPEATED")
    assert repeated["count"] == 2000 and job.stderr.count(repeated.summary) == 1
    copied = finding_at(job, app, "COPIED")
    assert copied["count"] == 4 and {site.line for site in copied.sites} == {app.line("COPIED")}
    assert job.stderr.count(copied.summary) == 1
    assert finding_at(job, app, "TWICE_IN_A_RUN")["count"] == 2
    assert finding_at(job, app, "THRICE_IN_A_BACKLOG")["count"] == 3
    assert finding_at(job, app, "LEAKS_COMMS")["count"] == 6
    finding_at(job, app, "READS_DOUBLES").site_at(app, "SENDS_INTS", world_rank=0)
    finding_at(job, app, "SECOND_RECEIVE").site_at(app, "FIRST_RECEIVE")
    finding_at(job, app, "READS_PAST").site_at(app, "ALLOCATES", world_rank=0)
    by_check = {each.check: each for each in reversed(job.report.findings)}
    by_check["uncommitted-type"].site_at(app, "MAKES_TYPE")
    by_check["freed-handle"].site_at(app, "FREES_TYPE")


def test_collective_mismatches(jobs, mpi):
    app = mpi.compile("strict/collectives.c")
    assert_found_as_marked(jobs.run(mpi.launch(3, app), check="strict"), app)


def test_job_gets_past_latent_deadlocks(jobs, mpi):
    app = mpi.compile("strict/latent.c")
    job = jobs.run(mpi.launch(3, app), check="strict")
    assert_found_as_marked(job, app)
    assert "DEADLOCK" not in job.stderr


@pytest.mark.parametrize("scenario, ranks, mark, env", [
    ("staggered_pairs", 4, "SENDS_FIRST", {}),
    ("staggered_pairs", 2, "SENDS_FIRST", {"MULTIPLE": "1"}),
    ("persistent", 2, "PERSISTENT", {}),
    ("any_of_two", 2, "ANY_OF_TWO", {}),
    ("beside_a_receive", 2, "BESIDE", {}),
], ids=["pairs", "multiple", "persistent", "any", "all"])
def test_added_deadlock_never_ends_the_job(jobs, mpi, scenario, ranks, mark, env):
    app = mpi.compile("strict/released.c")
    job = jobs.run(mpi.launch(ranks, app, scenario), check="strict", timeout=2, on_hang="abort",
                   env=env)
    assert job.status == 0 and "OK" in job.stdout
    finding, = job.report.findings
    assert finding.check == "send-buffering" and finding.culprits == set(range(ranks))
    finding.site_at(app, mark)


@pytest.mark.parametrize("scenario, timeout", [
    ("polling", 2), ("late_receiver", 2), ("late_member", 2), ("receiving_thread", 2),
    pytest.param("late_receiver", "off", marks=pytest.mark.slow)])
def test_wait_that_proves_nothing_is_given_up_in_silence(jobs, mpi, scenario, timeout):
    job = jobs.run(mpi.launch(2, mpi.compile("strict/released.c"), scenario), check="strict",
                   timeout=timeout, on_hang="abort", env={"MULTIPLE": "1"})
    job.assert_silent()
    assert "OK" in job.stdout


def test_sends_between_spawned_jobs_are_not_held(jobs, openmpi):
    app = openmpi.compile("strict/released.c")
    loopback = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    job = jobs.run(openmpi.launch(1, app, "spawned"), check="strict", env=loopback)
    job.assert_silent()
    assert job.stdout.count("OK") == 2


def test_requests_behave_as_without_strict_mode(jobs, mpi):
    job = jobs.run(mpi.launch(2, mpi.compile("strict/harmless.c", flags=["-w"])), check="strict")
    job.assert_silent()
    assert "OK" in job.stdout


def test_refused_collective_is_not_counted(jobs, mpi):
    app = mpi.compile("strict/refused.c")
    assert_found_as_marked(jobs.run(mpi.launch(3, app, "on_one_rank", "on_all_ranks",
                                               "unforeseen"), check="strict"), app)


def test_communicators_made_after_a_refusal_are_compared(jobs, mpi):
    app = mpi.compile("strict/constructors.c")
    assert_found_as_marked(jobs.run(mpi.launch(3, app, "after_refusals"), check="strict"), app)


def test_collective_refused_for_its_buffers_is_not_counted(jobs, mpich):
    job = jobs.run(mpich.launch(3, mpich.compile("strict/refused.c"), "aliased"), check="strict")
    assert job.status == 0 and "OK" in job.stdout
    assert [each.check for each in job.report.findings] == ["aliased-buffers"] * 2


def test_objects_may_outlive_mpi_or_come_from_extensions(jobs, mpich):
    app = mpich.compile("strict/outliving.c", flags=["-w"])
    assert_found_as_marked(jobs.run(mpich.launch(1, app), check="strict"), app)


@pytest.mark.slow
def test_latent_deadlock_late_in_a_long_run(jobs, openmpi):
    app = openmpi.compile("strict/long_run.c")
    assert_found_as_marked(jobs.run(openmpi.launch(2, app), check="strict"), app)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["collectives.c", "latent.c"])
def test_across_hosts(jobs, mpi, source):
    if obstacle():
        pytest.skip(f"no cluster can be made of namespaces here: {obstacle()}")
    app = mpi.compile(f"strict/{source}")
    assert_found_as_marked(jobs.run(spread(mpi, 3, app), check="strict"), app)


@pytest.mark.slow
def test_two_ranks_of_a_host_among_remote_ones(jobs, any_mpi):
    if obstacle():
        pytest.skip(f"no cluster can be made of namespaces here: {obstacle()}")
    app = any_mpi.compile("strict/unusual.c", flags=["-w"])
    job = jobs.run(spread(any_mpi, 4, app), check="strict", limit_s=300)
    job.assert_silent()
    assert "OK" in job.stdout


@pytest.mark.parametrize("ranks", [2, pytest.param(5, marks=pytest.mark.slow)])
def test_correct_look_alikes(jobs, mpi, ranks):
    app = mpi.compile("strict/correct.c", flags=["-w"])
    job = jobs.run(mpi.launch(ranks, app), check="strict", env=FATAL, limit_s=300)
    job.assert_silent()
    assert "OK" in job.stdout


def test_unusual_but_legal_calls(jobs, mpi):
    app = mpi.compile("strict/unusual.c", flags=["-w"])
    job = jobs.run(mpi.launch(4, app), check="strict", env=FATAL, limit_s=300)
    job.assert_silent()
    assert "OK" in job.stdout


def test_ranks_that_cannot_share_memory_are_compared(jobs, openmpi):
    if subprocess.run(["unshare", "--ipc", "true"], stderr=subprocess.DEVNULL).returncode:
        pytest.skip("no IPC namespace can be made here")
    app = openmpi.compile("strict/collectives.c")
    isolate_rank_1 = 'test "$OMPI_COMM_WORLD_RANK" = 1 && set -- unshare --ipc "$@"'
    job = jobs.run(openmpi.launch(3, app, setup=isolate_rank_1), check="strict")
    assert_found_as_marked(job, app)


def test_concurrent_threads_are_not_accused(jobs, mpi):
    job = jobs.run(mpi.launch(2, mpi.compile("strict/threads.c")), check="strict", env=FATAL)
    job.assert_silent()
    assert "OK" in job.stdout


def test_serialized_threads_must_take_turns(jobs, any_mpi):
    app = any_mpi.compile("strict/threads.c", flags=["-DSERIALIZED"])
    finding, = jobs.run(any_mpi.launch(2, app), check="strict").report.findings
    assert finding.check == "thread-level" and finding.culprits == {1}
    finding.site_at(app, "INTRUDES")
    finding.site_at(app, "IS_INSIDE")


@pytest.mark.parametrize("flags", [[], ["-DF08"]], ids=["mpi", "mpi_f08"])
def test_fortran(jobs, mpi, flags):
    app = mpi.compile("strict/bindings.F90", flags=[*flags, "-w", "-ffree-line-length-none"])
    assert_found_as_marked(jobs.run(mpi.launch(2, app), check="strict"), app)


def test_sessions(jobs, mpich):
    app = mpich.compile("strict/sessions.c")
    assert_found_as_marked(jobs.run(mpich.launch(2, app), check="strict"), app)


def test_python(jobs, openmpi):
    command = openmpi.launch(2, "/usr/bin/python3", PROGRAMS / "strict/arrays.py")
    job = jobs.run(command, check="strict")
    finding, = job.report.findings
    assert finding.check == "type-mismatch" and finding.culprits == {1}
    assert job.status == 0 and "OK" in job.stdout


@pytest.mark.parametrize("scenario, check, culprit, lines", [
    ("bad_rank", "invalid-rank", 1, ["BAD_RANK"]),
    ("truncated", "truncation", 1, ["TAKES_FOUR", "SENDS_EIGHT"]),
    ("short_scatter", "collective-mismatch", 2, ["SHORT_SCATTER"]),
    ("in_place_at_leaf", "in-place", 1, ["AT_LEAF"]),
    ("after_finalize", "outside-mpi", 1, ["TOO_LATE", "FINALIZES"]),
])
def test_fatal_misuse_is_one_finding(jobs, mpi, scenario, check, culprit, lines):
    app = mpi.compile("strict/fatal.c")
    job = jobs.run(mpi.launch(3, app, scenario), check="strict", env=FATAL)
    finding, = job.report.findings
    assert finding.check == check and finding.culprits == {culprit}
    for mark in lines:
        finding.site_at(app, mark)
    assert job.status != 0 and job.stderr.count(finding.summary) == 1


def test_call_before_init(jobs, mpi):
    app = mpi.compile("strict/fatal.c")
    job = jobs.run(mpi.launch(1, app), check="strict", env={"CALL_TOO_EARLY": "1"})
    finding, = job.report.findings
    assert finding.check == "outside-mpi" and "before MPI_Init" in finding.summary
    finding.site_at(app, "TOO_EARLY")


@pytest.mark.parametrize("scenario, culprit, words", [
    ("skipped_reduction", 1, "meets MPI_Allreduce"), ("two_roots", 2, "world rank 1 as root")])
def test_mismatch_that_may_hang_is_caught_at_the_call(jobs, any_mpi, scenario, culprit, words):
    app = any_mpi.compile("strict/fatal.c")
    job = jobs.start(any_mpi.launch(3, app, scenario), check="strict")
    finding = job.wait_for_report().first
    assert finding.check == "collective-mismatch" and finding.culprits == {culprit}
    assert words in finding.summary
    finding.site_at(app, scenario.upper())


def test_real_deadlock_is_not_put_down_to_buffering(jobs, any_mpi):
    app = any_mpi.compile("strict/fatal.c")
    job = jobs.run(any_mpi.launch(2, app, "wrong_tag"), check="strict", on_hang="abort-deadlock")
    finding, = job.report.findings
    assert finding.kind == "deadlock"
    finding.site_at(app, "WRONG_TAG", world_rank=1)


def test_partly_strict_job_runs_with_local_checks(jobs, mpi):
    app = mpi.compile("strict/correct.c", flags=["-w"])
    unguard_rank_1 = 'test "$PMI_RANK$OMPI_COMM_WORLD_RANK" = 1 && unset LD_PRELOAD'
    job = jobs.run(mpi.launch(2, app, setup=unguard_rank_1), check="strict", env=FATAL)
    assert job.status == 0 and "OK" in job.stdout
    assert job.stderr.count("handshake") == 1 and not job.report_folders()


def test_suppression_by_name_module_and_function(jobs, any_mpi):
    library = any_mpi.compile("strict/library.cc", shared=True)
    app = any_mpi.compile("strict/library_user.c", library)
    rules = ("send-buffering@grid::Halo::swap, handle-leak@liblibrary,ALL@excus*,invalid_tag "
             "collective-mismatch@use_library, handle-leek, epoch@")
    job = jobs.run(any_mpi.launch(2, app), check="strict", suppress=rules)
    assert_found_as_marked(job, app)
    assert len(re.findall(r"'handle-leek'.*'handle-leak'", job.stderr)) == 1
    assert len(re.findall(r"'epoch@'.*must follow", job.stderr)) == 1


@pytest.mark.parametrize("rules", ["all@disagree*", "collective-order"])
def test_mismatch_in_a_collective_that_does_not_wait(jobs, mpich, rules):
    app = mpich.compile("strict/excused.c")
    job = jobs.run(mpich.launch(2, app), check="strict", suppress=rules)
    assert job.status == 0 and "OK" in job.stdout
    if rules == "collective-order":
        assert [each.kind for each in job.report.findings] == ["mismatch"]
        job.report.first.site_at(app, "DIFFERS")
    else:
        job.assert_silent()


def test_suppression_by_fortran_procedure(jobs, any_mpi):
    app = any_mpi.compile("strict/bindings.F90", flags=["-w", "-ffree-line-length-none"])
    rules = "type-mismatch@Swap_Counts,handle-leak@bindings"
    jobs.run(any_mpi.launch(2, app), check="strict", suppress=rules).assert_silent()


@pytest.mark.parametrize("rules, fails", [("", True), ("type-mismatch", False)])
def test_run_fails_on_an_error_but_not_on_a_warning(jobs, any_mpi, rules, fails):
    app = any_mpi.compile("strict/bindings.F90", flags=["-w", "-ffree-line-length-none"])
    job = jobs.mpiguard("run", "--check", "strict", "--", *any_mpi.launch(2, app), suppress=rules)
    assert "OK" in job.stdout and "never freed" in job.stderr
    assert (job.status != 0) == fails


def test_every_check_is_in_the_manual():
    names = re.findall(r'\] = "([a-z-]+)"', (ROOT / "src/record/usage.c").read_text())
    manual = (ROOT / "docs/strict.md").read_text()
    assert len(names) > 20
    assert [name for name in names if f"\n| `{name}` " not in manual] == []
