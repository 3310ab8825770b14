"""The examples give the verdicts that the manual promises."""

import pytest

from harness import BUILD, ROOT, marked_line


@pytest.mark.parametrize("name, kind, culprit", [
    ("crash", "crash", 3),
    ("out_of_memory", "out_of_memory", 0),
])
def test_the_report_points_at_the_bug(jobs, any_mpi, name, kind, culprit):
    program = any_mpi.compile(ROOT / f"examples/{name}.c")
    finding = jobs.run(any_mpi.launch(4, program)).report.first
    assert (finding.kind, finding.culprits) == (kind, {culprit})
    assert marked_line(program.source, "the bug") in [site.get("line") for site in finding.sites]


@pytest.mark.slow
def test_the_demo_shows_a_verdict(jobs):
    """It runs CMake on the build under test, so no other test may run beside it."""
    job = jobs.run([ROOT / "scripts/demo"], preload=False, limit_s=900,
                   env={"MG_BUILD_DIR": BUILD})
    assert job.status == 0
    assert "rank 2 is missing from MPI_Allreduce" in job.stdout and "hang.c:" in job.stdout
