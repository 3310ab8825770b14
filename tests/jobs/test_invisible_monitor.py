"""The program and its launcher do not notice the monitor, and the user still hears it."""

import os
import signal
import subprocess

import pytest

from scenes import Stage, rank_pids, signal_all

UNNOTICED = "monitor/unnoticed.c"
HANGING_TEST = """
def test_hangs():
    from mpi4py import MPI
    MPI.COMM_WORLD.recv(source=1 - MPI.COMM_WORLD.rank)
"""


def assert_verdict_printed(job):
    assert job.stderr.count(job.report.first.summary) == 1


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_a_rank_can_wait_for_the_child_that_reads_its_output(jobs, mpi, kind):
    jobs.run(mpi.launch(2, mpi.compile(UNNOTICED), "log", kind)).assert_silent()


def test_a_subreaper_gets_no_child(jobs, mpi):
    job = jobs.run(mpi.launch(1, mpi.compile(UNNOTICED), "reap"))
    job.assert_silent()
    assert job.stdout == "alone 1 signals 0 adopts 1\n"


def test_pid_1_gets_no_child_and_is_watched(jobs, mpich):
    unshare = ["unshare", "--pid", "--fork", "--mount-proc",
               *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*unshare, "true"], stderr=subprocess.DEVNULL).returncode != 0:
        pytest.skip("pid namespaces are not allowed here")
    app = mpich.compile(UNNOTICED)
    job = jobs.run([*unshare, app, "reap"])
    job.assert_silent()
    assert job.stdout == "alone 1 signals 0 adopts 1\n"
    jobs.start([*unshare, app, "hang", "never", "-"]).wait_for_output("mpiguard: DEADLOCK")


@pytest.mark.parametrize("ending", ["finalize", "kill"])
def test_a_stopped_monitor_does_not_keep_the_launcher(jobs, mpi, ending):
    stage = Stage(jobs, mpi)
    job = jobs.start(mpi.launch(2, *stage.scene("busy")))
    pids = rank_pids(job, 2)
    signal_all(job.monitor_pids(), signal.SIGSTOP)
    if ending == "kill":
        signal_all(pids, signal.SIGKILL)
        assert job.wait().status != 0
    else:
        stage.cue("end")
        job.wait().assert_silent()


@pytest.mark.parametrize("when, how", [("before", "saved"), ("before", "lost"), ("before", "both"),
                                       ("after", "both")])
def test_the_verdict_passes_the_programs_redirection(jobs, mpi, when, how):
    assert_verdict_printed(jobs.run(mpi.launch(2, mpi.compile(UNNOTICED), "hang", when, how),
                                    on_hang="abort-deadlock"))


def test_the_verdict_passes_a_scripts_redirection(jobs, mpi):
    script = ["sh", "-c", '"$@" 2>&1 | cat >/dev/null', "sh"]
    assert_verdict_printed(jobs.run(mpi.launch(2, *script, *Stage(jobs, mpi).scene("deadlock")),
                                    on_hang="abort-deadlock"))


@pytest.mark.parametrize("how", ["saved", "lost"])
def test_the_verdict_passes_a_redirection_without_a_launcher(jobs, mpich, how):
    assert_verdict_printed(jobs.run([mpich.compile(UNNOTICED), "hang", "before", how],
                                    on_hang="abort-deadlock"))


def test_a_hang_under_pytest_is_printed(jobs, openmpi):
    pytest.importorskip("mpi4py")
    test = jobs.folder / "test_hanging.py"
    test.write_text(HANGING_TEST)
    command = openmpi.launch(2, "/usr/bin/python3", "-B", "-m", "pytest", "-p", "no:cacheprovider",
                             test)
    assert_verdict_printed(jobs.run(command, timeout=2, on_hang="abort"))
