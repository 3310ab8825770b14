"""One build on the MPI libraries from conda-forge.

The name keeps this file out of the default tests: scripts/test-mpis runs it.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import ROOT, compile_program
from test_call_table import mpi_functions, unaccounted
from test_recorder import RECORD_HEADERS

PREFIXES = Path(os.environ["MG_MPIS_DIR"])
CASES = ROOT / "tests/cases"
LOCAL = {"OMPI_MCA_btl": "self,sm", "I_MPI_FABRICS": "shm",
         "FI_PROVIDER": "shm"}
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

    def start(self, jobs, ranks, *program, **settings):
        prefix = PREFIXES / self.package
        command = [prefix / "bin/mpiexec", *self.launcher_flags, "-n", ranks, *program]
        return jobs.start(command, env={**LOCAL, "PATH": f"{prefix}/bin:{os.environ['PATH']}"},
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


def test_exports(other):
    linked = ["-Wl,--no-as-needed", *filter(None, [other.fortran_library])]
    assert unaccounted(mpi_functions(other.compile("bindings/skips.c", flags=linked))) == []
