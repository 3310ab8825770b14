"""The rank that departed from its habit is blamed alone, wherever the job then hangs or fails."""

import pytest

from test_hangs import build, in_turns, until_reported

BEFORE = "of the 40 steps before"
HANGS = {
    "dropped_send": f"skipped the MPI_Send at history.c:{{}}, which it made in each {BEFORE}",
    "wildcard": f"skipped the MPI_Send at history.c:{{}}, which it made in each {BEFORE}",
    "extra_collective": "called MPI_Barrier at history.c:{} instead of the MPI_Allreduce",
    "wrong_tag": f"passed tag 97 to the MPI_Send at history.c:{{}}, but tag 96 in each {BEFORE}",
}


@pytest.mark.parametrize("name, library", in_turns(HANGS))
def test_a_hang_is_traced_to_the_departure(jobs, name, library):
    app = build(library, "history")
    finding = until_reported(jobs.start(library.launch(3, app, "guilty", name))).first
    assert (finding.kind, finding.culprits) == ("deadlock", {1})
    assert finding.summary.startswith("rank 1 " + HANGS[name].format(app.line(name.upper())))
    finding.site_at(app, name.upper(), world_rank=1)


def test_a_truncated_message_is_traced_to_the_dropped_send(jobs, mpi):
    app = build(mpi, "history")
    job = jobs.run(mpi.launch(3, app, "guilty", "truncated"))
    finding = job.report.first
    assert (finding.kind, finding.culprits) == ("mpi_error", {1})
    finding.site_at(app, "TRUNCATED", world_rank=1)
    finding.site_at(app, "TOO_SHORT", world_rank=2)
    assert (f"rank 1 sent 12 bytes with MPI_Send at history.c:{app.line('TOO_LONG')}, but rank 2's "
            f"MPI_Recv at history.c:{app.line('TOO_SHORT')} has room for 4 bytes") in job.stderr


@pytest.mark.parametrize("names", [["dropped_send"],
                                   pytest.param([*HANGS, "truncated"], marks=pytest.mark.slow)])
def test_the_look_alikes_stay_silent(jobs, any_mpi, names):
    job = jobs.run(any_mpi.launch(3, build(any_mpi, "history"), "correct", *names))
    job.assert_silent()
    assert job.stdout.count("done") == len(names)
