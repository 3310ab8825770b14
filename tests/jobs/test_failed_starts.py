"""Jobs that fail inside MPI_Init, and launchers that die under their ranks."""

import os
import signal
import time

import pytest

RANK = "${PMI_RANK:-$OMPI_COMM_WORLD_RANK}"


def launch(mpi, first="true", second="true"):
    """Two ranks, each of which first runs its own shell text."""
    app = mpi.compile("crash/steps.c")
    return mpi.launch(2, app, setup=f"if [ {RANK} = 0 ]; then {first}; else {second}; fi")


def assert_init_failed(job, culprits):
    (finding,) = job.report.findings
    assert (finding.kind, finding.culprits) == ("mpi_error", culprits)
    assert " failed in MPI_Init" in finding.summary and finding.summary in job.stderr
    assert job.status != 0
    return finding


def test_mpich_asks_the_launcher_to_abort(jobs, mpich):
    # Too small a limit for UCX's shared memory, which it makes late in MPI_Init.
    job = jobs.run(launch(mpich, second="trap '' XFSZ; ulimit -f 4096"))
    assert "asked the launcher to abort" in assert_init_failed(job, {1}).summary
    assert "Fatal error in" in job.stderr


def test_one_rank_fails_before_the_other_has_a_record(jobs, mpi):
    job = jobs.run(launch(mpi, "exec sleep 600",
                          "export OMPI_MCA_pml=none UCX_TLS=none"))
    assert_init_failed(job, {1})
    assert "nothing is known of rank 0: not yet in MPI_Init" in job.stderr


def kill_launcher(job):
    with open(f"/proc/{job.rank_pid(0)}/stat") as stat:
        os.kill(int(stat.read().rpartition(")")[2].split()[1]), signal.SIGKILL)
    (finding,) = job.wait().report.findings
    assert (finding.kind, finding.culprits) == ("terminated", set())
    assert finding.summary.startswith("the launcher died on")
    return finding


def test_the_launcher_dies_during_the_start(jobs, mpi):
    job = jobs.start(launch(mpi, second="while [ -e /proc/$PPID/exe ]; do sleep 0.1; done; exit"))
    job.wait_for(lambda: "in MPI_Init" in jobs.mpiguard("status", dir=job.report_dir).stdout,
                 "the monitor to answer")
    assert "before any rank had got past MPI_Init" in kill_launcher(job).summary


@pytest.mark.parametrize("env", [{}, {"MPIGUARD_INTERNAL_NO_PIDFD": "1"}], ids=["pidfd", "none"])
def test_the_launcher_dies_later(jobs, openmpi, env):
    job = jobs.start(launch(openmpi), env=env)
    job.wait_for_output("running")
    finding = kill_launcher(job)
    assert finding.victims == {0, 1} and finding.summary in job.stderr


def test_the_report_is_there_when_the_launcher_leaves_at_a_second_signal(jobs, openmpi):
    job = jobs.start(launch(openmpi))
    job.wait_for_output("running")
    job.wait_for(lambda: "running" in jobs.mpiguard("status", dir=job.report_dir).stdout,
                 "the monitor to answer")
    launcher = job.pid
    os.kill(launcher, signal.SIGTERM)
    time.sleep(0.1)
    os.kill(launcher, signal.SIGTERM)
    job.wait_for(lambda: job.status is not None, "the launcher to leave")
    (finding,) = job.report.findings
    assert finding.summary.startswith("the job was ended from outside")
    assert job.wait().stderr.count(finding.summary) == 1
