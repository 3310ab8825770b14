"""Jobs in which nothing could run in the rank: kills, Ctrl-C and time limits."""

import contextlib
import os
import signal
import time

from harness import Report

RANKS = 3


def start_steps(jobs, mpi, *arguments, flags=(), **settings):
    app = mpi.compile("crash/steps.c")
    job = jobs.start(mpi.launch(RANKS, app, *arguments, flags=flags), **settings)
    job.wait_for_output("running")
    return app, job


def kill_all(pids):
    """Each victim wakes and takes a core, which on a busy host would hold up the next kill."""
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    try:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def assert_terminated(report, app):
    (finding,) = report.findings
    assert (finding.kind, finding.culprits) == ("terminated", set())
    assert set().union(*(site.ranks for site in finding.sites)) == set(range(RANKS))
    assert any(site.get("file", "").endswith(app.source.name) for site in finding.sites)


def test_one_killed_rank_is_named(jobs, mpi):
    app, job = start_steps(jobs, mpi)
    os.kill(job.rank_pid(1), signal.SIGKILL)
    (finding,) = job.wait().report.findings
    assert (finding.kind, finding.culprits, finding.victims) == ("killed", {1}, {0, 2})
    finding.site_at(app, "STEP", world_rank=1)


def test_ctrl_c(jobs, mpi):
    app, job = start_steps(jobs, mpi)
    job.signal(signal.SIGINT)
    assert_terminated(job.wait().report, app)


def test_two_signals_as_from_timeout(jobs, openmpi):
    """At the second, mpirun leaves without its ranks."""
    app, job = start_steps(jobs, openmpi)
    while job.status is None:
        with contextlib.suppress(ProcessLookupError):
            job.signal(signal.SIGTERM)
        time.sleep(0.05)
    assert_terminated(job.wait().report, app)
    assert job.report.first.summary.startswith("the job was ended from outside")
    assert "died" not in job.report.text


def test_launchers_time_limit(jobs, mpi):
    app, job = start_steps(jobs, mpi, env={"MPIEXEC_TIMEOUT": 4})
    assert_terminated(job.wait().report, app)


def test_all_ranks_killed(jobs, mpi):
    app, job = start_steps(jobs, mpi)
    pids = [job.rank_pid(world_rank) for world_rank in range(RANKS)]

    # A launcher that killed the rest before this loop got to them would make it another case.
    parents = {int(open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()[1]) for pid in pids}
    for parent in parents:
        os.kill(parent, signal.SIGSTOP)
    kill_all(pids)
    for parent in parents:
        os.kill(parent, signal.SIGCONT)
    assert_terminated(job.wait().report, app)


def test_hang_is_the_finding_when_a_hung_job_is_ended(jobs, mpi):
    _, job = start_steps(jobs, mpi, "late", timeout=1)
    job.wait_for_report()
    job.signal(signal.SIGINT)
    finding = job.wait().report.first
    assert (finding.kind, finding.culprits, finding.resolved) == ("stall", {2}, False)


def test_report_recovers_the_verdict_when_the_monitor_died_too(jobs, any_mpi):
    app, job = start_steps(jobs, any_mpi)
    pids = [job.rank_pid(world_rank) for world_rank in range(RANKS)]
    kill_all([*job.monitor_pids(), *pids])
    job.wait(check_segments=False)
    assert not job.report_folders()

    recovered = jobs.mpiguard("report", "--format", "json", dir=job.report_dir)
    assert recovered.status == 1
    assert_terminated(Report(recovered.stdout), app)
