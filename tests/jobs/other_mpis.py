"""One build on the MPI libraries from conda-forge.

The name keeps this file out of the default tests: scripts/test-mpis runs it.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import PROGRAMS, ROOT, compile_program
from test_call_table import mpi_functions, unaccounted
from test_recorder import RECORD_HEADERS

PREFIXES = Path(os.environ["MG_MPIS_DIR"])
CASES = ROOT / "tests/cases"
LOCAL = {"OMPI_MCA_btl": "self,sm", "I_MPI_FABRICS": "shm",
         "FI_PROVIDER": "shm"}
# Spawned processes share no memory with their parents.
LOOPBACK = {"OMPI_MCA_btl": "self,sm,tcp", "OMPI_MCA_btl_tcp_if_include": "lo",
            "I_MPI_FABRICS": "shm:ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo",
            "UCX_TLS": "self,sm,tcp", "UCX_NET_DEVICES": "lo"}
HYDRA = ("-launcher", "fork", "-localhost", "127.0.0.1")


@dataclass(frozen=True)
class OtherMpi:
    name: str
    package: str
    launcher_flags: tuple
    c_flags: tuple = ("-lmpi",)
    fortran_library: str = ""
    headers_from: str = ""  # Intel's runtime has none

    def __str__(self):
        return self.name

    def compile(self, *sources, flags=()):
        library = PREFIXES / self.package / "lib"
        include = PREFIXES / (self.headers_from or self.package) / "include"
        return compile_program(*sources, flags=[
            f"-I{include}", f"-L{library}", f"-Wl,-rpath,{library}", *flags, *self.c_flags])

    def start(self, jobs, ranks, *program, network=LOCAL, **settings):
        prefix = PREFIXES / self.package
        command = [prefix / "bin/mpiexec", *self.launcher_flags, "-n", ranks, *program]
        return jobs.start(command, env={**network, "PATH": f"{prefix}/bin:{os.environ['PATH']}"},
                          limit_s=120, **settings)


@pytest.fixture(ids=str, params=[
    OtherMpi("openmpi5", "openmpi", ("--oversubscribe", "--bind-to", "none"),
             fortran_library="-lmpi_mpifh"),
    OtherMpi("mpich5", "mpich", HYDRA, fortran_library="-lmpifort"),
    OtherMpi("mpich5-abi", "mpich", HYDRA, ("-DMPI_ABI", "-lmpi_abi")),
    OtherMpi("mvapich", "mvapich", HYDRA, fortran_library="-lmpifort"),
    OtherMpi("intel", "impi_rt", HYDRA, fortran_library="-lmpifort", headers_from="mvapich"),
])
def other(request):
    return request.param


def assert_culprit(report, app, kinds, world_rank, mark="CULPRIT"):
    assert report.first.kind in kinds and report.first.culprits == {world_rank}
    assert report.first.site_at(app, mark, world_rank=world_rank)


@pytest.mark.parametrize("style", ["world", "sessions"])
def test_missing_rank(jobs, other, style):
    app = other.compile("bindings/skips.c")
    job = other.start(jobs, 3, app, style, "correct").wait()
    assert job.stdout == "total 3\n"
    job.assert_silent()
    report = other.start(jobs, 3, app, style).wait_for_report()
    # Intel MPI may let the barrier and the allreduce complete each other.
    kinds = ["deadlock", "mismatch"] if other.name == "intel" else ["deadlock"]
    assert_culprit(report, app, kinds, 2, "SKIPPED")


@pytest.mark.parametrize("source, ranks", [("messages.c", 2), ("communicators.c", 3)])
def test_record(jobs, other, source, ranks):
    app = other.compile(f"recorder/{source}", flags=RECORD_HEADERS)
    other.start(jobs, ranks, app).wait().assert_silent()


@pytest.mark.parametrize("case, kind", [("rank_index_overflows", "crash"),
                                        ("count_wraps_negative", "mpi_error")])
def test_death(jobs, other, case, kind):
    app = other.compile(CASES / f"{case}.c")
    # Not to its end: after an MPI error MVAPICH's launcher leaves rank 0 running, even unguarded.
    assert_culprit(other.start(jobs, 2, app).wait_for_report(), app, [kind], 1)


def test_strict(jobs, other):
    app = other.compile(CASES / "send_buffer_changed.c")
    report = other.start(jobs, 2, app, check="strict").wait().report
    assert_culprit(report, app, ["usage"], 0, "ORIGIN")


def test_fortran(jobs, other):
    if not other.fortran_library:
        pytest.skip("the standard ABI has no Fortran library")
    app = other.compile("bindings/counted_once.F90", "recorder/expect.c", flags=[
        *RECORD_HEADERS, "-DBINDING=0", other.fortran_library])
    other.start(jobs, 1, app).wait().assert_silent()


def test_mpi4py(jobs, other):
    if other.name not in ("openmpi5", "mpich5", "intel"):
        pytest.skip("mpi4py is not packaged for it")
    script = PROGRAMS / "identity/collectives.py"
    command = [PREFIXES / other.package / "bin/python", script]
    bare = other.start(jobs, 3, *command, "correct", preload=False).wait()
    job = other.start(jobs, 3, *command, "correct").wait()
    job.assert_silent()
    assert (job.stdout, job.stderr) == (bare.stdout, bare.stderr)
    assert job.stdout == "{'steps': 3} 3 [2, 0, 1]\n"

    finding = other.start(jobs, 3, *command, "guilty").wait_for_report().first
    assert (finding.kind, finding.culprits) == ("deadlock", {2})
    assert "MPI_Barrier" in finding.summary


def test_each_spawn_is_a_job(jobs, other):
    app = other.compile("identity/spawns.c")
    job = other.start(jobs, 2, app, "correct", network=LOOPBACK, on_hang="abort-deadlock").wait()
    job.assert_silent()
    assert job.stdout == "2 and 1\n"

    report = other.start(jobs, 2, app, "guilty", network=LOOPBACK).wait_for_report()
    assert report.first.kind == "deadlock"
    assert report.first.culprits | report.first.victims == {0, 1}
    report.first.site_at(app, "CHILD", world_rank=0)


def test_a_session_after_finalize_is_no_deadlock(jobs, other):
    if other.name not in ("mpich5", "mpich5-abi"):
        pytest.skip("it cannot start again after MPI_Finalize")
    app = other.compile("identity/roles.c")
    steps = ["init", "barrier", "finalize", "1:sleep=4", "session"]
    other.start(jobs, 2, app, *steps, on_hang="abort-deadlock").wait().assert_silent()


def test_strict_mode_leaves_correct_programs_alone(jobs, other):
    job = other.start(jobs, 2, other.compile("strict/harmless.c"), check="strict").wait()
    assert job.status == 0, job.output
    job.assert_silent()


def test_exports(other):
    linked = ["-Wl,--no-as-needed", *filter(None, [other.fortran_library])]
    assert unaccounted(mpi_functions(other.compile("bindings/skips.c", flags=linked))) == []
