"""A report folder whose file server does not answer. vm_nfs.py has a real one."""

import shlex
import shutil

import pytest

from harness import BUILD, compile_program
from scenes import Stage, rebuilt


@pytest.fixture
def prefix(jobs):
    """An installation whose command, and so whose monitor, stalls in MPIGUARD_DIR."""
    prefix = jobs.folder / "stalling"
    shutil.copytree(BUILD / "lib", prefix / "lib", symlinks=True)
    (prefix / "bin").mkdir()
    command = shutil.copy(jobs.command, prefix / "bin/mpiguard-itself")
    shim = compile_program("monitor/stalled_folder.c", shared=True)
    wrapper = prefix / "bin/mpiguard"
    wrapper.write_text(f'#!/bin/bash\nLD_PRELOAD={shim} exec {command} "$@"\n')
    wrapper.chmod(0o755)
    return prefix


def test_it_holds_up_neither_rank_nor_verdict(jobs, any_mpi, prefix):
    job = jobs.run(any_mpi.launch(2, *Stage(jobs, any_mpi).scene("crash")),
                   env={"LD_PRELOAD": prefix / "lib/libmpiguard.so"})
    assert job.status != 0 and "SIGSEGV" in job.stderr and "timed out" in job.stderr
    (folder,) = job.folder.glob("tmp/mpiguard-*")
    assert f"full report in {folder}/report.txt instead" in job.stderr
    assert rebuilt(jobs, folder).first.kind == "crash"
    for operands, place in ([], job.report_dir), ([folder.name.partition("-")[2]], jobs.folder):
        found = jobs.mpiguard("report", *operands, dir=place, env={"TMPDIR": folder.parent})
        assert found.status == 1 and "SIGSEGV" in found.stdout


@pytest.mark.slow
def test_run_ends_a_hang_and_fails_although_the_hook_is_there_too(jobs, any_mpi, prefix):
    launch = shlex.join(map(str, any_mpi.launch(2, *Stage(jobs, any_mpi).scene("deadlock"))))
    dead = jobs.make_dir("dead")
    job = jobs.run([prefix / "bin/mpiguard", "run", "--", "sh", "-c", f"{launch}; true"],
                   preload=False, dir=dead, on_hang="abort", on_report=dead / "hook")
    (folder,) = job.folder.glob("tmp/mpiguard-*")
    assert job.status == 1 and f"had an error: see {folder}/report.txt" in job.stderr
    assert f"MPIGUARD_ON_REPORT={dead}/hook: Connection timed out" in job.stderr
