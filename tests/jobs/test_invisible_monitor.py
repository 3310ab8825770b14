"""The program and its launcher do not notice the monitor, and the user still hears it."""

import contextlib
import ctypes
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import segments, wait_until
from scenes import Stage, rank_pids, signal_all, with_criu

UNNOTICED = "monitor/unnoticed.c"
PTRACE_SEIZE, PTRACE_INTERRUPT = 0x4206, 0x4207
FREEZERS = {"v1": (r"cgroup \S*freezer", "freezer.state", "FROZEN"),
            "v2": ("cgroup2", "cgroup.freeze", "1")}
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


@contextlib.contextmanager
def debugged(pid):
    libc = ctypes.CDLL(None)
    if libc.ptrace(PTRACE_SEIZE, pid, None, None) != 0:
        pytest.skip("ptrace is denied here")
    assert libc.ptrace(PTRACE_INTERRUPT, pid, None, None) == 0
    os.waitpid(pid, 0)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


@contextlib.contextmanager
def frozen(pid, version):
    kind, control, value = FREEZERS[version]
    mount = re.search(rf"^\S+ (\S+) {kind}", Path("/proc/mounts").read_text(), re.M)
    if not mount or not os.access(mount[1], os.W_OK):
        pytest.skip("no cgroup can be made here")
    group = Path(mount[1], f"mpiguard-test-{pid}")
    group.mkdir()
    try:
        (group / "cgroup.procs").write_text(str(pid))
        (group / control).write_text(value)
        yield
    finally:
        with contextlib.suppress(OSError):
            (group.parent / "cgroup.procs").write_text(str(pid))
        wait_until(lambda: not (group / "cgroup.procs").read_text(), "the group to be empty")
        group.rmdir()


def end_ranks(job, stage, pids, ending):
    if ending == "kill":
        signal_all(pids, signal.SIGKILL)
    else:
        stage.cue("end")
    job.wait_for(lambda: job.status is not None, "the launcher to exit")


@pytest.mark.parametrize("ending", ["finalize", "kill"])
def test_a_stopped_monitor_does_not_keep_the_launcher(jobs, mpi, ending):
    stage = Stage(jobs, mpi)
    job = jobs.start(mpi.launch(2, *stage.scene("busy")), env=with_criu(jobs))
    pids = rank_pids(job, 2)
    monitors = job.wait_for(job.monitor_pids, "the monitor")
    stewards = [pid for pid, words in job.processes().items() if words[1:2] == ["steward"]]

    # Only a steward with an anchor is sure to have the timer that continues it.
    signal_all(monitors + (stewards if len(stewards) > 1 else []), signal.SIGSTOP)
    end_ranks(job, stage, pids, ending)
    if ending == "kill":
        assert job.wait().status != 0
    else:
        job.wait().assert_silent()


@pytest.mark.slow
def test_the_monitor_does_not_stay_for_a_rank_that_is_stuck_in_its_exit(jobs, mpich):
    """A dead thread stays until its tracer reaps it, as if it were stuck on a dead server."""
    stage = Stage(jobs, mpich)
    job = jobs.start(mpich.launch(2, *stage.scene("busy")))
    pids = rank_pids(job, 2)
    job.wait_for(job.monitor_pids, "the monitor")
    thread = next(int(tid) for tid in os.listdir(f"/proc/{pids[1]}/task") if int(tid) != pids[1])
    with debugged(thread):
        signal_all(pids, signal.SIGKILL)
        wait_until(lambda: not job.monitor_pids(), "the monitor to leave")
        assert Path(f"/proc/{pids[1]}").exists()
    assert job.wait().report.first.kind in ("killed", "terminated")


@pytest.mark.parametrize("hold, ending", [
    ("debugger", "finalize"), pytest.param("debugger", "kill", marks=pytest.mark.slow),
    pytest.param("v1", "finalize", marks=pytest.mark.slow),
    pytest.param("v2", "finalize", marks=pytest.mark.slow)])
def test_a_held_monitor_does_not_keep_the_launcher(jobs, mpich, hold, ending):
    stage = Stage(jobs, mpich)
    job = jobs.start(mpich.launch(2, *stage.scene("busy")))
    pids = rank_pids(job, 2)
    (monitor,) = job.wait_for(job.monitor_pids, "the monitor")
    (segment,) = job.wait_for(lambda: [each for each in segments()
                                       if list(each.glob(f"seen-*-{pids[0]}-*"))], "a sample")
    with debugged(monitor) if hold == "debugger" else frozen(monitor, hold):
        end_ranks(job, stage, pids, ending)
    if ending == "kill":
        assert "TERMINATED" in jobs.mpiguard("report", segment, check_segments=False).stdout
        shutil.rmtree(segment, ignore_errors=True)
    else:
        job.wait().assert_silent()


@pytest.mark.slow
def test_a_held_monitor_is_left_alone_while_its_ranks_live(jobs, mpich):
    job = jobs.start(mpich.launch(2, *Stage(jobs, mpich).scene("busy")))
    pids = rank_pids(job, 2)
    (monitor,) = job.wait_for(job.monitor_pids, "the monitor")
    with frozen(monitor, "v2"):
        time.sleep(6)
    os.kill(pids[1], signal.SIGKILL)
    assert job.wait().report.errors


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
