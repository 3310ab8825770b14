"""Deadlocks under MPI_THREAD_MULTIPLE, and the threads that keep a cycle from being one."""

import os
import signal

import pytest

from harness import PROGRAMS, compile_program, marked_line
from test_cluster import obstacle, spread

CYCLE = "threads/cycle.c"
SCRIPT = PROGRAMS / "threads/cycle.py"
SYSTEM_PYTHON = "/usr/bin/python3"


def slowly(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def start(jobs, command, env=(), **settings):
    return jobs.start(command, env={"GATES": jobs.folder, **dict(env)}, **settings)


def open_gate(jobs):
    (jobs.folder / "gate").touch()


def assert_proven(job):
    """The first report must be the proof."""
    finding = job.wait_for_report().first
    job.kill()
    assert (finding.kind, finding.culprits) == ("deadlock", {0, 1})
    return finding


def assert_only_slow(jobs, job):
    report = job.wait_for_report()
    assert report.first.kind == "stall"
    open_gate(jobs)
    job.wait()
    assert job.status == 0 and all(finding.kind == "stall" for finding in job.report.findings)
    return report


def test_threads_in_mpi_in_locks_in_joins_and_in_an_idle_pool_cannot_help(jobs, mpi):
    app = mpi.compile(CYCLE, flags=["-fopenmp"])
    job = start(jobs, mpi.launch(2, app, "mutex", "rwlock", "join", "receiver", "pool", "once",
                                 "once"))
    finding = assert_proven(job)
    finding.site_at(app, "RECEIVE", world_rank=1)
    finding.site_at(app, "MUTEX", world_rank=0)


@pytest.mark.slow
def test_a_main_thread_that_has_ended_cannot_help(jobs, mpi):
    app = mpi.compile(CYCLE, flags=["-fopenmp"])
    assert_proven(start(jobs, mpi.launch(2, app, "receiver", "main_ends")))


@pytest.mark.slow
def test_an_idle_pool_of_llvm_cannot_help(jobs, mpich, monkeypatch):
    monkeypatch.setenv("MPICH_CC", "clang")
    app = mpich.compile(CYCLE, flags=["-fopenmp=libomp"])
    assert_proven(start(jobs, mpich.launch(2, app, "pool")))


@pytest.mark.slow
@pytest.mark.parametrize("mode, kind", [("pool", "deadlock"), ("region", "stall")])
def test_a_spinning_pool_is_idle_only_outside_parallel_regions(jobs, mpich, mode, kind):
    app = mpich.compile(CYCLE, flags=["-fopenmp"])
    job = start(jobs, mpich.launch(2, app, mode), timeout=5, env={"GOMP_SPINCOUNT": "infinite"})
    report = job.wait_for_report()
    job.kill()
    assert report.first.kind == kind


@pytest.mark.slow
def test_a_spinning_progress_thread_of_mpi_cannot_help(jobs, mpich):
    app = mpich.compile(CYCLE, flags=["-fopenmp"])
    assert_proven(start(jobs, mpich.launch(2, app), env={"MPICH_ASYNC_PROGRESS": "1"}))


def test_the_proof_comes_once_the_last_free_thread_has_ended(jobs, any_mpi):
    app = any_mpi.compile(CYCLE, flags=["-fopenmp"])
    job = start(jobs, any_mpi.launch(2, app, "ends_late"), timeout=1)
    assert job.wait_for_report().first.kind == "stall"
    open_gate(jobs)
    job.wait_for_output("DEADLOCK")
    job.kill()


@pytest.mark.parametrize("mode, doing", [
    ("sleeps", f"sleeping (clock_nanosleep) in sleeps at cycle.c:{marked_line(CYCLE, 'SLEEP')}"),
    ("handler", "in waits_for_handler"),
    slowly("timed", "in tries_lock_with_timeout"),
    slowly("task", "in sleeps"),
    slowly("hands_on", ""),
])
def test_any_other_thread_means_a_stall_that_names_it(jobs, any_mpi, mode, doing):
    app = any_mpi.compile(CYCLE, flags=["-fopenmp"])
    job = start(jobs, any_mpi.launch(2, app, mode), timeout=2, on_hang="abort-deadlock")
    text = assert_only_slow(jobs, job).text
    assert "of rank 0 could still call MPI" in text and doing in " ".join(text.split())


@pytest.mark.slow
def test_without_ptrace_no_thread_is_taken_to_be_held(jobs, mpich):
    app, deny = mpich.compile(CYCLE, flags=["-fopenmp"]), compile_program("safety/deny.c")
    assert_only_slow(jobs, start(jobs, mpich.launch(2, deny, "ptrace", app, "sleeps"), timeout=2,
                                 env={"UCX_TLS": "self,posix"}))


def test_python_threads_that_wait_for_a_lock_or_a_join_cannot_help(jobs, openmpi):
    pytest.importorskip("mpi4py")
    assert_proven(start(jobs, openmpi.launch(2, SYSTEM_PYTHON, SCRIPT, "locks")))


def test_the_signal_handler_of_mpich_does_not_free_pythons_main_thread(jobs, mpich):
    assert_proven(start(jobs, mpich.launch(2, SYSTEM_PYTHON, SCRIPT, "ctypes", "locks")))


@pytest.mark.slow
def test_a_python_handler_in_place_of_that_of_mpich_means_a_stall(jobs, mpich):
    job = start(jobs, mpich.launch(2, SYSTEM_PYTHON, SCRIPT, "ctypes", "usr1"), timeout=2)
    assert job.wait_for_report().first.kind == "stall"
    open_gate(jobs)
    os.kill(int((jobs.folder / "pid").read_text()), signal.SIGUSR1)
    job.wait()
    assert job.status == 0 and all(finding.kind == "stall" for finding in job.report.findings)


@pytest.mark.slow
def test_a_thread_that_waits_for_a_static_variable_cannot_help(jobs, any_mpi):
    assert_proven(start(jobs, any_mpi.launch(2, any_mpi.compile("threads/lazy.cc"))))


@pytest.mark.slow
@pytest.mark.parametrize("mode, function", [("timer", "send_at_gate"), ("alarm", "<module>")])
def test_a_python_thread_that_may_wake_means_a_stall(jobs, openmpi, mode, function):
    pytest.importorskip("mpi4py")
    job = start(jobs, openmpi.launch(2, SYSTEM_PYTHON, SCRIPT, mode), timeout=2)
    assert f"in {function} at cycle.py" in " ".join(assert_only_slow(jobs, job).text.split())


@pytest.mark.parametrize("mode", ["mutex", slowly("sleeps")])
def test_the_census_of_each_host_reaches_the_others(jobs, mpich, mode):
    if obstacle():
        pytest.skip(f"no cluster can be made of namespaces here: {obstacle()}")
    command = spread(mpich, 2, mpich.compile(CYCLE, flags=["-fopenmp"]), mode)
    job = start(jobs, command, timeout=3)
    if mode == "mutex":
        assert_proven(job)
    else:
        assert "in sleeps" in " ".join(assert_only_slow(jobs, job).text.split())
