"""Stacks where Yama lets only a process's ancestors trace it. scripts/test-vm runs this."""

import shutil

import pytest

from harness import BUILD, ROOT, Report, compile_program, marked_line
from harness.vm import X86_64

SOURCE = ROOT / "tests/cases/one_rank_elsewhere.c"


def assert_stacks_as_ordinary_user(folder, command):
    X86_64.run(folder, f"""
        echo 1 >/proc/sys/kernel/yama/ptrace_scope
        mkdir -m 777 /run/job
        cp -r app "${{GUARD%/lib/*}}"/{{bin,lib}} /run/job
        (cd /run/job && ! setpriv --reuid 65534 --regid 65534 --clear-groups \\
            env HOME=/run/job bin/mpiguard run --timeout 5 --on-hang abort -- \\
            timeout 400 {" ".join(map(str, command))})
        cp -r /run/job/mpiguard-* report
    """)
    finding = Report(folder / "report").first
    assert (finding.kind, finding.culprits) == ("stall", {2})
    assert marked_line(SOURCE, "CULPRIT") in {site.get("line") for site in finding.sites}


def test_an_ordinary_user_gets_stacks(tmp_path, mpi):
    shutil.copy(mpi.compile(SOURCE), tmp_path / "app")
    assert_stacks_as_ordinary_user(tmp_path, mpi.launch(4, "./app"))


def test_also_under_intel_mpi_which_names_a_tracer_of_its_own(tmp_path):
    intel = BUILD / "mpis/impi_rt"
    if not intel.exists():
        pytest.skip("scripts/test-mpis has not installed Intel MPI")
    shutil.copy(compile_program(SOURCE, flags=[
        f"-I{BUILD}/mpis/mvapich/include", f"-L{intel}/lib", f"-Wl,-rpath,{intel}/lib", "-lmpi"]),
        tmp_path / "app")
    assert_stacks_as_ordinary_user(tmp_path, [
        "env", f"PATH={intel}/bin:/usr/bin", "I_MPI_FABRICS=shm", "FI_PROVIDER=shm",
        "mpiexec", "-launcher", "fork", "-localhost", "127.0.0.1", "-n", 4, "./app"])
