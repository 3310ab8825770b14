"""The less usual ways into MPI: Python, sessions, large counts, and beside another PMPI tool."""

import shutil
import subprocess
import sys

import pytest

from harness import LIBRARY, PROGRAMS, marked_line, sanitizers


def assert_names_the_skipper(jobs, command, app, **settings):
    finding = jobs.start(command, **settings).wait_for_report().first
    assert (finding.kind, finding.culprits) == ("deadlock", {2})
    assert finding.site_at(app, "SKIPPED", world_rank=2)
    assert finding.site_at(app, "WAITS", world_rank=0)


@pytest.mark.parametrize("style", ["sessions", "large"])
def test_newer_interfaces(jobs, mpich, style):
    app = mpich.compile("bindings/skips.c")
    job = jobs.run(mpich.launch(3, app, style, "correct"))
    assert (job.status, job.stdout) == (0, "total 3\n")
    job.assert_silent()
    assert_names_the_skipper(jobs, mpich.launch(3, app, style), app)


@pytest.mark.parametrize("order, forward", [("before", "LINKED"), ("after", "LINKED"),
                                            ("before", "NEXT"), ("after", "HANDLE")])
def test_beside_another_tool(jobs, mpi, order, forward):
    app = mpi.compile("bindings/skips.c")
    profiler = mpi.compile("bindings/profiler.c", shared=True, flags=[f"-DFORWARD={forward}"])
    tools = [profiler, LIBRARY]
    preload = "LD_PRELOAD=" + sanitizers.preload(*(tools if order == "before" else tools[::-1]))
    job = jobs.run(mpi.launch(3, "env", preload, app, "correct"), preload=False)
    assert (job.status, job.stdout) == (0, "total 3\nprofiler saw 3\n")
    job.assert_silent()
    assert_names_the_skipper(jobs, mpi.launch(3, "env", preload, app), app, preload=False)


def test_a_stuck_python_rank_shows_its_python_line(jobs, openmpi):
    if subprocess.run([sys.executable, "-c", "import mpi4py"], check=False).returncode:
        pytest.skip("mpi4py is not installed")
    script = PROGRAMS / "bindings/stuck.py"
    finding = jobs.start(openmpi.launch(2, sys.executable, script), timeout=1).wait_for_report(
        lambda report: "MPI_Allreduce" in report.first.summary).first
    assert (finding.kind, finding.culprits) == ("stall", {1})
    assert [(site.file, site.line) for site in finding.sites] == [
        (str(script), marked_line(script, mark)) for mark in ("ASLEEP", "WAITS")]


def test_a_program_built_with_thread_sanitizer_is_guarded(jobs, mpich, monkeypatch):
    """Clang's runtime, unlike GCC's, wraps the clone that starts the monitor."""
    if not shutil.which("clang"):
        pytest.skip("clang is not installed")
    monkeypatch.setenv("MPICH_CC", "clang")
    app = mpich.compile("bindings/skips.c", flags=["-fsanitize=thread"])
    assert_names_the_skipper(jobs, mpich.launch(3, app, "plain"), app)
