"""The cause in the verdict: arguments that do not fit together, and clues about the culprit."""

import pytest

from harness import MPIS

LIBRARY = "MPI library or the network"
ALWAYS_SLOW = {"empty_pair", "wrong_root", "empty_share_across", "polls_itself", "small_buffer"}


def verdict(jobs, command, **options):
    """The first finding, and all that mpiguard has printed by then."""
    job = jobs.start(command, **options)
    job.wait_for_output("full report in")
    return job.wait_for_report().first, job.stderr


def in_turns(cases):
    """Each case on both MPIs, of which one is left to the slow tests."""
    return [pytest.param(mpi, *case, id=f"{case[0]}-{mpi.name}",
                         marks=[pytest.mark.slow] * (case[0] in ALWAYS_SLOW or (index + turn) % 2))
            for index, case in enumerate(cases) for turn, mpi in enumerate(MPIS)]


@pytest.mark.parametrize("library, name, culprits, words", in_turns([
    ("empty_share", {0, 1}, "rank 0 sends 20 bytes less than rank 1 expects in MPI_Scatterv #1"),
    ("empty_pair", {1, 2}, "rank 2 sends 4 bytes less than rank 1 expects in MPI_Alltoallw #1"),
    ("empty_edge", {0, 1}, "4 bytes less than rank 1 expects in MPI_Neighbor_alltoallv #1"),
    ("other_list", {0}, "rank 0 passes other recvcounts than the rest to MPI_Allgatherv #1"),
    ("wrong_root", {2}, "the root passes MPI_ROOT"),
    ("empty_share_across", {2}, "rank 2 passes counts to MPI_Scatterv #1"),
    ("refused", {1}, "on rank 1, MPI_Allreduce returned an error at misfits.c"),
    ("after_refusal", {2}, "rank 2 passes MPI_MAX"),
    ("truncated", {2}, "on rank 2, MPI_Bcast returned an error at misfits.c"),
]))
def test_a_misfit_is_found_without_a_timeout(jobs, library, name, culprits, words):
    app = library.require().compile("causes/misfits.c")
    finding, said = verdict(jobs, library.launch(3, app, "guilty", name))
    assert finding.kind in ("mismatch", "deadlock") and finding.culprits == culprits
    assert words in said
    finding.site_at(app, name.upper())


@pytest.mark.parametrize("library, mode", in_turns([("correct",)]))
def test_arguments_that_fit_and_handled_errors_are_no_finding(jobs, library, mode):
    job = jobs.run(library.launch(3, library.require().compile("causes/misfits.c"), mode),
                   on_hang="abort-deadlock")
    job.assert_silent()
    assert job.stdout.count("done") == 9


@pytest.mark.parametrize("library, name, mark, words", in_turns([
    ("unwinds", "THROW", ["on rank 1, mesh::Inverted is unwinding", ": cell 17"]),
    ("aborts_in_catch", "AT", ["std::out_of_range", "_M_range_check"]),
    ("passes_over_error", "OPEN", ['MPI_File_open of "no/such" returned an error']),
    ("large_buffer", "POST", ["freed or moved after the MPI_Irecv", "not mapped"]),
    ("small_buffer", "POST", ["freed or moved after the MPI_Irecv", "free on the heap"]),
    ("serialized", None, ["on rank 1, two threads were in MPI together", "MPI_THREAD_SERIALIZED"]),
    ("polls_itself", None, ["on rank 1, the latest MPI calls involve no other rank"]),
]))
def test_a_clue_is_in_the_verdict(jobs, library, name, mark, words):
    app = library.require().compile("causes/clues.cpp")
    finding, said = verdict(jobs, library.launch(2, app, name), timeout=1)
    assert 1 in finding.culprits and ("buffer" in name or finding.culprits == {1})
    assert all(part in said for part in words) and LIBRARY not in said
    if mark:
        finding.site_at(app, mark, world_rank=1)


def test_what_was_handled_or_harmless_is_no_clue(jobs, mpi):
    app = mpi.compile("causes/clues.cpp")
    finding, said = verdict(jobs, mpi.launch(2, app, "innocent"))
    finding.site_at(app, "CRASH", world_rank=1)
    assert "on rank 1," not in said


@pytest.mark.parametrize("name, kind, words", [
    ("bounds", "crash", "with a Fortran runtime error in"),
    ("read", "crash", "with a Fortran runtime error in"),
    ("stop", "early_exit", "exited with status 2"),
])
def test_a_fortran_runtime_error_is_no_early_exit(jobs, any_mpi, name, kind, words):
    app = any_mpi.compile("causes/mistakes.f90", flags=["-fcheck=bounds"])
    job = jobs.run([app, name])
    assert job.status == 2 and job.report.first.kind == kind and words in job.report.first.summary
    job.report.first.site_at(app, name.upper())


@pytest.mark.slow
def test_8_byte_counts_are_pointed_out(jobs, mpi):
    app = mpi.compile("causes/mistakes.f90", flags=["-fcheck=bounds"])
    finding, said = verdict(jobs, mpi.launch(3, app, "wide"))
    assert finding.kind == "mismatch" and "on rank 0, the counts look like 8-byte integers" in said


@pytest.mark.parametrize("scene", ["exits", "late", "late 3"])
def test_an_exit_before_init_is_named(jobs, mpi, scene):
    app = mpi.compile("causes/late_start.c")
    finding, _ = verdict(jobs, mpi.launch(3, app, *scene.split()))
    assert (finding.kind, finding.culprits, finding.victims - {0, 2}) == ("early_exit", {1}, set())
    assert "before MPI_Init, where the others wait" in finding.summary


@pytest.mark.slow
def test_a_rank_that_left_no_record_is_missed_in_init(jobs, mpich):
    finding, _ = verdict(jobs, mpich.launch(3, mpich.compile("causes/late_start.c"), "vanishes"))
    assert (finding.kind, finding.culprits) == ("early_exit", {1})


@pytest.mark.slow
def test_a_rank_that_blocks_before_init_is_shown(jobs, mpi):
    app = mpi.compile("causes/late_start.c")
    finding, _ = verdict(jobs, mpi.launch(3, app, "blocks"), timeout=2)
    assert (finding.kind, finding.culprits) == ("stall", {1})
    finding.site_at(app, "BLOCK", world_rank=1)


@pytest.mark.parametrize("status", [0, 2])
def test_all_ranks_may_leave_before_init(jobs, mpi, status):
    job = jobs.run(mpi.launch(3, mpi.compile("causes/late_start.c"), "help", str(status)))
    assert job.status == status and "mpiguard:" not in job.output
    assert not list(job.report_dir.glob("*mpiguard*"))


def test_an_exit_before_init_does_not_wait_for_the_others(jobs, mpi):
    job = jobs.run(mpi.launch(2, mpi.compile("causes/late_start.c"), "outlived"))
    assert (job.status, job.stdout) == (0, "kept\n")
    job.assert_silent()


def test_a_hang_inside_another_tool_is_a_stall(jobs, any_mpi):
    tool = any_mpi.compile("causes/stuck_tool.c", shared=True)
    command = any_mpi.launch(2, any_mpi.compile("hangs/reduce_loop.c"),
                             setup=f'export LD_PRELOAD="$LD_PRELOAD:{tool}"')
    finding, _ = verdict(jobs, command, timeout=1)
    assert (finding.kind, finding.culprits) == ("stall", set())
    assert "not returned from MPI_Allreduce" in finding.summary
