"""Fortran's MPI_BOTTOM and its like: left alone if a binding translates them, else repaired."""

import re

import pytest

import sentinel_program

LENIENT = ["-fallow-argument-mismatch", "-ffree-line-length-none", "-w"]

# Open MPI 4.1 crashes in the wait for these when Fortran calls them, also unguarded.
BROKEN = {"openmpi": ("MPI_Ialltoallw", "MPI_Ineighbor_alltoallw", "MPI_Ireduce(MPI_BOTTOM")}


@pytest.mark.parametrize("binding", sentinel_program.BINDINGS)
def test_every_collective_with_bottom_and_in_place(jobs, mpi, binding, tmp_path):
    source = tmp_path / "sentinels.f90"
    count = sentinel_program.write(source, binding, BROKEN.get(mpi.name, ()))
    app = mpi.compile(source, "bindings/absolute_sum.c", flags=LENIENT)
    job = jobs.run(mpi.launch(3, app))
    assert (job.status, job.stdout) == (0, f"checked {count}\n"), job.output
    assert not job.report_folders() or not job.report.errors


@pytest.fixture
def forgetful(mpi):
    """A program whose MPI_BCAST comes from a binding that does not translate MPI_BOTTOM."""
    binding = mpi.compile("bindings/forgetful_binding.c", shared=True)
    return mpi.compile("bindings/absolute_bcast.f90", binding)


@pytest.mark.parametrize("settings", [{"preload": False}, {"sentinels": "off"}],
                         ids=["unguarded", "off"])
def test_a_forgetful_binding_crashes(jobs, mpi, forgetful, settings):
    job = jobs.run(mpi.launch(2, forgetful), **settings)
    assert job.status != 0 and "40 2.5" not in job.stdout
    assert re.search("SIGSEGV|Segmentation fault", job.output)


def test_a_forgetful_binding_is_repaired_with_one_notice(jobs, mpi, forgetful):
    job = jobs.run(mpi.launch(2, forgetful))
    assert (job.status, job.stdout) == (0, "40 2.5\n"), job.output
    (notice,) = job.report.findings
    assert (notice.kind, notice.severity) == ("usage", "notice")
    assert job.stderr.count(notice.summary) == 1
    for words in ("MPI_BOTTOM", "MPI_Bcast", forgetful.where("BROADCAST")):
        assert words in job.stderr


@pytest.mark.parametrize("module", ["mpi", "mpi_f08"])
def test_each_kind_of_call_and_sentinel_is_repaired(jobs, mpi, module):
    app = mpi.compile("bindings/hands_over_sentinels.F90", "bindings/misuses_sentinels.c",
                      flags=[f"-DMODULE={module}"])
    job = jobs.run(mpi.launch(1, app))
    assert (job.status, job.stdout) == (0, "done\n"), job.output
    summaries = [finding.summary for finding in job.report.findings]
    for sentinel, call in [("MPI_BOTTOM", "MPI_Recv"), ("MPI_STATUS_IGNORE", "MPI_Recv"),
                           ("MPI_STATUSES_IGNORE", "MPI_Waitall"),
                           ("MPI_IN_PLACE", "MPI_Allreduce"),
                           ("MPI_BOTTOM", "MPI_Pack"), ("MPI_BOTTOM", "MPI_Put"),
                           ("MPI_BOTTOM", "MPI_File_write_at"),
                           ("MPI_UNWEIGHTED", "MPI_Dist_graph_create_adjacent")]:
        assert sum(sentinel in summary and call in summary for summary in summaries) == 1
