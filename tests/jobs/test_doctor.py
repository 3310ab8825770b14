"""`mpiguard doctor`, on a healthy machine and on ones that the tests have spoilt."""

import os
import re
import shutil
import signal

import pytest

from harness import BUILD, MPIS, compile_program
from scenes import with_criu


def results(job, grade):
    """The lines of that grade. Each complaint must have its remedy."""
    assert len(re.findall(r"^(?:warn|FAIL) .*\n +remedy: \w", job.stdout, re.M)) == len(
        re.findall(r"^(?:warn|FAIL) ", job.stdout, re.M))
    return "\n".join(re.findall(rf"^{grade} +(.*)$", job.stdout, re.M))


def doctor_after(jobs, setup, *arguments):
    return jobs.run(["bash", "-c", f'{setup}; exec "$@"', "bash", jobs.command, "doctor",
                     *arguments], preload=False)


def test_it_proves_the_guard_on_every_mpi_without_a_compiler(user_jobs):
    installed = [mpi.mpirun for mpi in MPIS if shutil.which(mpi.mpirun)]
    if not installed:
        pytest.skip("no MPI is installed")
    tools = user_jobs.make_dir("tools")
    for name in [*installed, "hydra_pmi_proxy", "ssh"]:
        if shutil.which(name):
            (tools / name).symlink_to(shutil.which(name))

    job = user_jobs.mpiguard("doctor", env={"PATH": tools})
    assert job.status == 0 and not results(job, "FAIL")
    assert results(job, "ok").count("deadlock was found") == len(installed)
    assert "\033" not in job.stdout
    assert os.listdir(job.report_dir) == os.listdir(job.cwd) == []


def test_it_takes_a_launcher_with_flags(jobs, openmpi):
    job = jobs.mpiguard("doctor", "--launcher", f"{openmpi.mpirun} --bind-to none",
                        "--mpi-library", "libmpi.so.40")
    assert job.status == 0 and "started 2 ranks of Open MPI" in results(job, "ok")


def start_unguarded(jobs, mpich):
    """The doctor, once its job is hanging under a launcher that drops the library."""
    started = jobs.folder / "started"
    launcher = jobs.folder / "launcher"
    launcher.write_text(f'#!/bin/sh\nunset LD_PRELOAD\n{mpich.mpirun} "$@" | tee {started}\n')
    launcher.chmod(0o755)
    job = jobs.start([jobs.command, "doctor", "--launcher", launcher,
                      "--mpi-library", "libmpich.so.12"], preload=False)
    job.wait_for(lambda: started.exists() and started.read_text(), "the ranks to start")
    return job


def test_it_notices_a_deadlock_that_goes_unreported(jobs, mpich):
    job = start_unguarded(jobs, mpich)
    os.kill(job.rank_pid(0), signal.SIGKILL)
    assert job.wait().status == 1 and "deadlock was not reported" in results(job, "FAIL")


def test_it_tidies_up_after_ctrl_c(jobs, mpich):
    job = start_unguarded(jobs, mpich)
    assert os.listdir(job.report_dir)
    os.killpg(job.pid, signal.SIGINT)
    assert job.wait().status == -signal.SIGINT and os.listdir(job.report_dir) == []


def test_it_quotes_a_job_that_cannot_start(jobs, mpich):
    job = jobs.mpiguard("doctor", "--launcher", mpich.mpirun, "--mpi-library", "libabsent.so")
    assert job.status == 1 and "did not start" in results(job, "FAIL")
    assert re.search(r"\| .*libabsent.so: cannot open", job.stdout)


@pytest.mark.parametrize("setup, grade, words", [
    ("export MPIGUARD_DIR=/proc/absent", "FAIL", "cannot write in /proc/absent"),
    ("ulimit -f 16", "FAIL", "cannot hold a rank's record"),
    ("ulimit -n 50", "warn", "ulimit -n is 50"),
    ("export MPIGUARD_DISABLE=yes", "warn", "run unguarded"),
    ("PATH=/absent", "FAIL", "no mpirun"),
])
def test_it_finds_what_is_wrong_with_the_host(jobs, setup, grade, words):
    job = doctor_after(jobs, setup, *([] if "PATH" in setup else ["--no-job"]))
    assert words in results(job, grade)
    assert job.status == (grade == "FAIL")


@pytest.mark.parametrize("line, grade, words", [
    ("action-script /opt/bin/mpiguard", "ok", "runs mpiguard before each dump"),
    ("# action-script /opt/bin/mpiguard", "warn", "--freeze-cgroup would fail"),
])
def test_it_looks_whether_criu_runs_the_command(jobs, line, grade, words):
    settings = jobs.folder / "criu.conf"
    settings.write_text(f"tcp-established\n{line}\n")
    job = jobs.mpiguard("doctor", "--no-job", env={**with_criu(jobs), "CRIU_CONFIG_FILE": settings})
    assert job.status == 0 and words in results(job, grade)


def test_a_report_folder_that_can_be_made_is_fine(jobs):
    job = jobs.mpiguard("doctor", "--no-job", dir="not/yet")
    assert "not/yet is writable" in results(job, "ok") and os.listdir(job.cwd) == []


def test_it_finds_a_missing_back_end(jobs, mpi):
    prefix = jobs.folder / "prefix"
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, prefix / part)
    (prefix / f"lib/mpiguard/backend-{mpi}.so").unlink()
    job = jobs.run([prefix / "bin/mpiguard", "doctor", "--launcher", mpi.mpirun], preload=False)
    assert job.status == 1 and re.search("no back end for|there is none", results(job, "FAIL"))


def test_it_says_what_reports_on_a_program_will_show(jobs, mpi):
    full, bare, stripped = [mpi.compile("command/late_rank.c", flags=flags)
                            for flags in ([], ["-g0"], ["-s"])]
    job = jobs.mpiguard("doctor", "--no-job", full, bare, stripped)
    assert job.status == 0
    assert f"{full} has debug information" in results(job, "ok")
    assert results(job, "ok").count("can be guarded") == 3
    assert re.search(f"{bare} has no debug.*functions", results(job, "warn"))
    assert re.search(f"{stripped} has no debug.*addresses", results(job, "warn"))


def test_it_says_why_a_program_cannot_be_guarded(jobs):
    static = compile_program("command/signals.c", flags=["-static"])
    with_mpi = compile_program("command/own_mpi.c")
    serial = compile_program("command/signals.c")
    script = shutil.which("ldd")
    job = jobs.mpiguard("doctor", "--no-job", static, with_mpi, serial, script, "absent", "/")
    assert job.status == 1
    for words in (f"{static} cannot be guarded: it is static", f"{with_mpi} cannot be guarded: its",
                  "cannot read absent", "cannot read /: not a file"):
        assert words in results(job, "FAIL")
    assert f"{serial} links to no MPI" in results(job, "warn")
    assert f"{script} is not a compiled program" in results(job, "warn")
