"""The monitor on one host: how it starts and leaves, and when it speaks."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, LIBRARY, compile_program, segments, wait_until
from scenes import Stage, let_pass, outline, rank_pids, rebuilt, signal_all


@pytest.fixture
def stage(jobs, any_mpi):
    return Stage(jobs, any_mpi)


def monitor_of(job):
    return job.wait_for(job.monitor_pids, "the monitor")[0]


def test_starting_it_leaves_no_trace_in_the_rank(jobs, mpich):
    job = jobs.start(["taskset", "-c", min(os.sched_getaffinity(0)),
                      *mpich.launch(1, mpich.compile("monitor/undisturbed.c"))])
    job.wait_for_output("signals")
    assert job.stdout == "signals 0 forks 0 children 0 descriptors 0 blocked 0\n"

    monitor = monitor_of(job)
    wait_until(lambda: os.readlink(f"/proc/{monitor}/cwd") == "/", "the monitor to settle")
    assert os.getsid(monitor) == monitor
    assert os.sched_getaffinity(monitor) >= os.sched_getaffinity(0)
    assert "libmpiguard" not in Path(f"/proc/{monitor}/maps").read_text()
    assert [os.readlink(f"/proc/{monitor}/fd/{fd}") for fd in (0, 1)] == ["/dev/null"] * 2
    job.stdin.write(b"\n")
    job.wait().assert_silent()


@pytest.mark.parametrize("no_pidfd", [None, 1])
def test_ranks_that_start_far_apart_share_one_monitor(jobs, any_mpi, stage, no_pidfd):
    late = f"[ ${{PMI_RANK:-$OMPI_COMM_WORLD_RANK}} = 0 ] || until [ -e {stage.cues}/start ]; " \
           "do sleep 0.02; done"
    job = jobs.start(any_mpi.launch(3, *stage.scene("busy"), setup=late),
                     internal_no_pidfd=no_pidfd)
    first = monitor_of(job)
    stage.cue("start")
    rank_pids(job, 3)
    assert job.monitor_pids() == [first]
    stage.cue("end")
    job.wait().assert_silent()


def test_mistakes_and_verbose_are_printed_once(jobs, mpi):
    job = jobs.run(mpi.launch(3, *Stage(jobs, mpi).scene("healthy")), timout=5, verbose=1)
    assert job.status == 0
    assert job.stderr.count("MPIGUARD_TIMOUT") == 1 and "MPIGUARD_TIMEOUT" in job.stderr
    assert job.stderr.count("guarding ranks 0-2 of 3") == 1
    assert {"mpich": "MPICH", "openmpi": "Open MPI"}[mpi.name] in job.stderr
    assert "timeout=5m" in job.stderr


def test_a_monitor_that_cannot_start_costs_one_warning(jobs, any_mpi, stage):
    shutil.copytree(BUILD / "lib", jobs.folder / "no-command/lib", symlinks=True)
    job = jobs.run(any_mpi.launch(3, *stage.scene("healthy")),
                   env={"LD_PRELOAD": jobs.folder / "no-command/lib/libmpiguard.so"})
    assert job.status == 0
    assert job.stderr.count("\n") == 1 and "cannot start the monitor" in job.stderr


def test_a_deadlock_of_some_ranks_is_proven_without_a_timeout(jobs, any_mpi, stage):
    job = jobs.start(any_mpi.launch(4, *stage.scene("partial_deadlock")), timeout="off")
    finding = job.wait_for_report().first
    assert (finding.kind, finding.culprits) == ("deadlock", {0, 1})
    job.wait_for_output("the job is left running")

    # Ending the job is no news.
    job.terminate()
    assert [each.summary for each in job.report.findings] == [finding.summary]
    assert job.stderr.count(finding.summary) == 1


def test_a_resolved_stall_stays_in_the_report_and_can_be_rebuilt(jobs, any_mpi, stage):
    job = jobs.start(any_mpi.launch(3, *stage.scene("stall_then_deadlock")), timeout=1,
                     on_hang="abort-deadlock")
    job.wait_for_report().first.site_at(stage.app, "AWAY", world_rank=1)
    stage.cue("go")
    job.wait_for_report(lambda report: report.first.resolved)
    assert jobs.mpiguard("report", job.report.folder, check_segments=False).status == 0
    stage.cue("again")
    assert job.wait().status != 0

    deadlock, stall = job.report.findings
    assert (deadlock.kind, stall.kind, stall.resolved) == ("deadlock", "stall", True)
    stall.site_at(stage.app, "AWAY", world_rank=1)
    assert job.stderr.count(deadlock.summary) == job.stderr.count(stall.summary) == 1
    assert outline(rebuilt(jobs, job.report.folder)) == outline(job.report)


def test_a_mismatch_is_reported_once_while_the_job_runs_on(jobs, any_mpi, stage):
    job = jobs.start(any_mpi.launch(3, *stage.scene("mismatch_and_go_on", 2)))
    finding = job.wait_for_report().first
    assert (finding.kind, finding.culprits) == ("mismatch", {2})
    stage.cue("end")
    assert job.wait().status == 0
    assert [each.summary for each in job.report.findings] == [finding.summary]
    assert job.stderr.count("MISMATCH") == 1


def test_probing_is_waiting_only_with_nothing_done_in_between(jobs, any_mpi, stage):
    working = jobs.start(any_mpi.launch(2, *stage.scene("compute_and_probe")), timeout=1)
    rank_pids(working, 2)
    dozing = jobs.start(any_mpi.launch(2, *stage.scene("doze_and_probe")), timeout=2)
    finding = dozing.wait_for_report().first
    assert finding.kind == "stall"
    finding.site_at(stage.app, "PROBE")
    dozing.kill()
    stage.cue("end")
    working.wait(check_segments=False).assert_silent()


@pytest.mark.parametrize("with_monitor", [False, True])
def test_a_suspended_job_is_not_hung(jobs, any_mpi, stage, with_monitor):
    job = jobs.start(any_mpi.launch(2, *stage.scene("stall")), timeout=3, on_hang="abort")
    pids = rank_pids(job, 2) + ([monitor_of(job)] if with_monitor else [])
    signal_all(pids, signal.SIGSTOP)
    let_pass(3.5)
    signal_all(pids, signal.SIGCONT)
    let_pass(0.5)
    stage.cue("go")
    job.wait().assert_silent()


def test_term_to_all_and_then_kill_leaves_a_report(jobs, any_mpi, stage):
    """As a scheduler does with the processes of a control group."""
    job = jobs.start(any_mpi.launch(2, *stage.scene("survive_term")))
    pids = [monitor_of(job), *rank_pids(job, 2)]
    signal_all(pids, signal.SIGTERM)
    assert job.wait_for_report().first.kind == "terminated"
    signal_all(pids, signal.SIGKILL)
    job.wait(check_segments=False)
    report = rebuilt(jobs, job.report.folder)
    assert report.first.kind == "terminated"
    report.first.site_at(stage.app, "STEP")


@pytest.mark.slow
@pytest.mark.parametrize("scene", ["busy", "survive_term"])
def test_a_tenth_of_a_second_after_term_is_enough(jobs, mpi, scene):
    """Not among the default tests, since it needs a machine that is not overloaded."""
    stage = Stage(jobs, mpi)
    job = jobs.start(mpi.launch(3, *stage.scene(scene)))
    rank_pids(job, 3)
    let_pass(0.5)
    pids = list(job.processes())
    signal_all(pids, signal.SIGTERM)
    let_pass(0.1)
    signal_all(pids, signal.SIGKILL)
    job.wait(check_segments=False)
    assert job.report.first.kind == "terminated"
    rebuilt(jobs, job.report.folder).first.site_at(stage.app, "STEP")


def test_the_verdict_is_printed_though_the_launcher_was_told_to_stop(jobs, mpi):
    job = jobs.start(mpi.launch(2, *Stage(jobs, mpi).scene("busy")))
    rank_pids(job, 2)
    job.terminate()
    assert job.report.first.kind == "terminated"
    assert job.stderr.count(job.report.first.summary) == 1


def test_a_job_that_outlives_term_is_not_called_terminated(jobs, any_mpi, stage):
    job = jobs.start(any_mpi.launch(2, *stage.scene("survive_term")))
    signal_all([monitor_of(job), *rank_pids(job, 2)], signal.SIGTERM)
    job.wait_for_report()
    stage.cue("end")
    job.wait().assert_silent()


def test_ranks_run_on_without_their_records_and_monitor(jobs, any_mpi, stage):
    job = jobs.start(any_mpi.launch(2, *stage.scene("busy")))
    rank_pids(job, 2)
    monitor = monitor_of(job)
    os.kill(monitor, signal.SIGKILL)
    wait_until(lambda: not job.monitor_pids(), "the monitor to die")
    for segment in segments():
        shutil.rmtree(segment)
    stage.cue("end")
    job.wait().assert_silent()


def test_jobs_on_one_host_are_kept_apart(jobs, mpi):
    stage = Stage(jobs, mpi)
    healthy = jobs.start(mpi.launch(2, *stage.scene("busy")))
    rank_pids(healthy, 2)
    scene = stage.scene("deadlock", 2)
    mpmd = [*mpi.launch(1, *scene), ":", "-n", 2, "sh", "-c", '"$@"; exit $?', "sh", *scene]
    hung = jobs.run(mpmd, dir=healthy.report_dir, on_hang="abort", check_segments=False)
    assert (hung.report.first.culprits, hung.report.job["ranks"]) == ({2}, 3)
    stage.cue("end")
    assert healthy.wait().status == 0 and "mpiguard:" not in healthy.output


def test_programs_that_only_inherit_a_launchers_variables_are_jobs_of_their_own(jobs, mpich):
    stage = Stage(jobs, mpich)
    step = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 3, "SLURM_STEP_NUM_TASKS": 2}
    bystander = jobs.start(stage.scene("busy"), env={**step, "SLURM_PROCID": 0})
    rank_pids(bystander, 1)
    crashed = jobs.run(stage.scene("crash", 0), env={**step, "SLURM_PROCID": 1},
                       check_segments=False)
    assert crashed.report.job["ranks"] == 1 and crashed.report.job["id"].startswith("7.3-")
    assert (crashed.report.first.kind, crashed.report.first.culprits) == ("crash", {0})
    stage.cue("end")
    bystander.wait().assert_silent()


def test_a_recycled_pid_is_not_taken_for_the_rank(jobs, any_mpi, stage):
    job = jobs.start(any_mpi.launch(2, *stage.scene("busy")))
    pids = rank_pids(job, 2)
    signal_all([monitor_of(job), *pids], signal.SIGKILL)
    job.wait(check_segments=False)
    (segment,) = segments()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        head, tail = segment.glob(f"[rt]*-{pids[1]}-*")
        for part in head, tail:
            part.rename(segment / part.name.replace(f"-{pids[1]}-", f"-{stranger.pid}-"))
        report = jobs.mpiguard("report", segment, check_segments=False)
    assert report.status == 1 and "reading stdin" not in report.stdout
    assert "TERMINATED" in report.stdout


@pytest.mark.slow
@pytest.mark.parametrize("ranks, culprit", [(144, 131), (300, 263)])
def test_hundreds_of_ranks(jobs, openmpi, ranks, culprit):
    stage = Stage(jobs, openmpi)
    patient = f"LD_PRELOAD={compile_program('monitor/patient.c', shared=True)}:{LIBRARY}"
    job = jobs.run(openmpi.launch(ranks, "env", patient, *stage.scene("deadlock", culprit)),
                   on_hang="abort", timeout="off", limit_s=600)
    finding = job.report.first
    assert (finding.kind, finding.culprits) == ("deadlock", {culprit})
    assert finding.victims == set(range(ranks)) - {culprit}
    finding.site_at(stage.app, "STRAY", world_rank=culprit)
    assert job.stderr.count(finding.summary) == 1
