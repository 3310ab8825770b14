"""Only a rank is a rank, and only a job is a job: helpers, wrapper scripts and workers."""

import subprocess
import sys

import pytest

from harness import PROGRAMS

ROLES = "identity/roles.c"
HEALTHY = ["init", "barrier", "finalize"]
# MPICH runs as a job of one rank without this descriptor, whatever the other variables say.
SINGLETON = "env -u PMI_FD"


def script(mpi, ranks, text):
    return mpi.launch(ranks, "sh", "-c", text)


def assert_crash_of_rank_1(job, app):
    (finding,) = job.report.findings
    assert (finding.kind, finding.culprits) == ("crash", {1}) and finding.summary in job.stderr
    finding.site_at(app, "CRASH", world_rank=1)
    return finding


@pytest.mark.parametrize("ranks", [1, 2])
def test_helpers_of_a_rank_fail_at_any_time(jobs, mpi, ranks):
    app = mpi.compile(ROLES)
    helpers = [f"run={app} crash", f"run={app} starve", f"run={app} crash &"]
    steps = [*helpers, "init", *helpers, "barrier", "finalize", *helpers, "sleep=1"]
    jobs.run(mpi.launch(ranks, app, *steps)).assert_silent()


@pytest.mark.parametrize("ranks, start", [(1, "exec"), (2, "exec"), (2, "")])
def test_helpers_of_a_wrapper_script_fail(jobs, mpi, ranks, start):
    app = mpi.compile(ROLES)
    text = f"{app} crash; said=$({app} starve 2>&1); {start} {app} {' '.join(HEALTHY)}; exit"
    jobs.run(script(mpi, ranks, text)).assert_silent()


def test_a_rank_is_still_watched_after_its_helper_failed(jobs, mpi):
    app = mpi.compile(ROLES)
    text = f"{app} starve 2>/dev/null; {app} init '1:run={app} starve' 1:crash barrier; exit"
    assert_crash_of_rank_1(jobs.run(script(mpi, 2, text)), app)


@pytest.mark.parametrize("rest", ["; exit", " 2>&1 | cat; exit 1"])
def test_a_rank_under_a_wrapper_script_crashes_before_init(jobs, mpi, rest):
    app = mpi.compile(ROLES)
    job = jobs.start(script(mpi, 2, f"{app} 1:crash {' '.join(HEALTHY)}{rest}"))
    job.wait_for_output("full report in")  # Hydra leaves rank 0 waiting, even unguarded
    assert "before MPI_Init" in assert_crash_of_rank_1(job, app).summary


def test_helpers_that_are_jobs_of_one_rank(jobs, mpich):
    app = mpich.compile(ROLES)
    helpers = [f"1:run={SINGLETON} {app} init {end}" for end in ("finalize", "exit=1")]
    steps = [*helpers, "init", *helpers, "barrier"]
    jobs.run(mpich.launch(2, app, *steps, "finalize", *helpers)).assert_silent()
    assert_crash_of_rank_1(jobs.run(mpich.launch(2, app, *steps, "1:crash", "barrier")), app)


def test_hydra_with_a_port_for_pmi_is_one_job(jobs, mpich):
    app = mpich.compile(ROLES)
    job = jobs.start(mpich.launch(2, app, "init", "1:barrier", "finalize", flags=["-pmi-port"]))
    finding = job.wait_for_report().first
    assert (finding.kind, finding.culprits | finding.victims) == ("deadlock", {0, 1})


def test_an_error_status_after_finalize_is_no_finding(jobs, openmpi):
    app = openmpi.compile(ROLES)
    job = jobs.run(openmpi.launch(2, app, "init", "1:dawdle", "finalize", "exit=3"))
    assert job.status == 3 and "mpiguard:" not in job.output and not job.report_folders()


@pytest.fixture
def pool():
    if subprocess.run([sys.executable, "-c", "import mpi4py"]).returncode != 0:
        pytest.skip("mpi4py is not installed")
    return [sys.executable, PROGRAMS / "identity/pool.py"]


@pytest.mark.parametrize("method, end", [
    ("fork", "terminate"), ("fork", "close"), ("spawn", "terminate"), ("forkserver", "close"),
])
def test_workers_of_a_pool_leave_no_reports(jobs, pool, method, end):
    job = jobs.run([*pool, method, end], env={"TMPDIR": None})  # a socket needs a short path
    job.assert_silent()
    assert job.stdout == "[1, 1, 1, 1]\n"


def test_a_worker_is_ended_inside_init(jobs, openmpi):
    app = openmpi.compile(ROLES, "identity/ended_in_init.c")
    jobs.run([app, "fork", "init", "crash"]).assert_silent()


def test_a_worker_that_crashes_is_reported(jobs, pool):
    assert jobs.run([*pool, "fork", "crash"]).report.first.kind == "crash"
