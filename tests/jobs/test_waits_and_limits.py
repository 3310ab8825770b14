"""The verdict says what a rank outside MPI waits for, and which limit a rank has reached."""

import re

import pytest

STUCK = "threads/stuck.c"

WAITS = {
    "child": r"the main thread waits for child \d+ \(sh\): that one waits for child \d+ \(seq\), "
             r"which waits for rank \d to read from a full pipe",
    "lock": r"the main thread waits for a lock held by thread \d+: that one is sleeping",
    "disk": r'disk space ran out: "No space left on device" for /dev/full',
    "pipe": r"the main thread waits for process \d+ \(sleep\) to write to a pipe",
    "file_lock": r"the main thread waits for a lock on results held by rank 0",
    "fifo": r"the main thread waits for some process to open the other end of the FIFO mesh.fifo",
}


def notes(finding):
    return "\n".join(finding.notes)


@pytest.mark.parametrize("modes", [("child", "lock", "disk"), ("pipe", "file_lock", "fifo")])
def test_the_verdict_says_what_a_stuck_rank_waits_for(jobs, any_mpi, modes):
    job = jobs.start(any_mpi.launch(4, any_mpi.compile(STUCK), *modes), timeout=1)
    finding = job.wait_for_report().first
    job.kill()
    for world_rank, mode in enumerate(modes, 1):
        assert re.search(f"on rank {world_rank}, {WAITS[mode]}", notes(finding))


@pytest.mark.parametrize("mode, says", [
    ("descriptors", r"descriptors ran out: 200 of 200 are open \(ulimit -n\), "
                    r"\d+ of them for /.*/results"),
    ("file_size", r"a file grew too large: it may have 4194304 bytes \(ulimit -f\)"),
    ("processes", r"processes and threads ran out: the user may have 1 \(ulimit -u\)"),
])
def test_a_failure_names_the_limit_that_was_reached(user_jobs, mpich, mode, says):
    job = user_jobs.run(mpich.launch(2, user_jobs.copy_in(mpich.compile(STUCK)), mode),
                        on_hang="abort-deadlock")
    assert re.search(f"on rank 1, {says}", notes(job.report.first))


def test_a_limit_that_the_program_has_dealt_with_does_not_explain_a_crash(jobs, any_mpi):
    job = jobs.run(any_mpi.launch(2, any_mpi.compile(STUCK), "recovered"))
    assert job.report.first.kind == "crash" and "ran out" not in job.report.text
