"""Ranks that leave without MPI_Finalize, fatal MPI errors, and MPI_Abort."""

import pytest

from harness import PROGRAMS


def compile_exits(mpi):
    return mpi.compile("crash/exits.c", mpi.compile("crash/finalizing_library.c", shared=True))


def only_finding(job, kind, culprits):
    (finding,) = job.report.findings
    assert (finding.kind, finding.culprits) == (kind, culprits)
    assert job.stderr.count(finding.summary) == 1
    return finding


@pytest.mark.parametrize("scenario, status", [
    ("by_exit", 3), ("by_underscore_exit", 4), ("by_quick_exit", 5), ("by_thread", 6),
])
def test_early_exit_names_the_line_and_keeps_the_status(jobs, any_mpi, scenario, status):
    app = compile_exits(any_mpi)
    job = jobs.run([app, scenario])
    assert job.status == status
    assert job.stdout == ("last words" if scenario == "by_exit" else "")
    finding = only_finding(job, "early_exit", {0})
    finding.site_at(app, f"{scenario}_LINE")
    assert scenario == "by_quick_exit" or f"status {status}" in finding.summary


def test_return_from_main_shows_the_last_call(jobs, mpi):
    app = compile_exits(mpi)
    job = jobs.run(mpi.launch(2, app, "by_return"))
    only_finding(job, "early_exit", {0, 1}).site_at(app, "INIT")
    assert "returned from the main program" in job.stderr


def test_exit_by_a_bare_system_call(jobs, openmpi):
    job = jobs.run(openmpi.launch(2, compile_exits(openmpi), "by_system_call"))
    assert "status 7" in only_finding(job, "early_exit", {1}).summary


def test_fortran_error_stop(jobs, any_mpi):
    app = any_mpi.compile("crash/endings.f90")
    job = jobs.run(any_mpi.launch(2, app, "error_stop"))
    only_finding(job, "early_exit", {1}).site_at(app, "error_stop_LINE")


def test_exit_from_a_handler_says_which_signal(jobs, any_mpi):
    app = any_mpi.compile("crash/fatal_handlers.c")
    job = jobs.run([app, "exits_on_broken_pipe"])
    only_finding(job, "early_exit", {0})
    assert job.status == 42 and "handler for SIGPIPE" in job.report.text

    job = jobs.run([app, "exits_on_term"])
    assert job.status == 42 and "SIGTERM" in only_finding(job, "terminated", set()).summary


@pytest.mark.parametrize("scenario", ["ok_atexit", "ok_destructor", "ok_exec_after_finalize"])
def test_late_finalize_is_no_early_exit(jobs, mpi, scenario):
    jobs.run(mpi.launch(2, compile_exits(mpi), scenario, "all")).assert_silent()


@pytest.mark.parametrize("scenario, status", [
    ("ok_status_before_init", 9), ("ok_status_after_finalize", 9), ("ok_exec", 0),
])
def test_exit_outside_mpi_is_the_programs_own_affair(jobs, any_mpi, scenario, status):
    job = jobs.run([compile_exits(any_mpi), scenario])
    assert job.status == status and not job.stderr and not job.report_folders()


@pytest.mark.parametrize("scenario, words", [
    ("bad_rank", ["invalid rank", "count=3, datatype=mpi_int, dest=17, tag=5"]),
    ("fatal_again", ["invalid datatype", "datatype=mpi_datatype_null"]),
    ("bad_write", ["mpi_file_write", "invalid count", "count is negative: -3"]),
    ("bad_target", ["invalid rank", "mpi_put("]),
    ("aborts", ["error code 23"]),
    ("too_soon", ["mpi_barrier", "before mpi_init"]),
    ("too_late", ["mpi_barrier", "after mpi_finalize"]),
])
def test_fatal_error_gives_call_values_text_and_line(jobs, mpi, scenario, words):
    app = mpi.compile("crash/errors.c")
    job = jobs.run([app, scenario])
    only_finding(job, "mpi_error", {0}).site_at(app, f"{scenario}_LINE")
    for part in words:
        assert part in job.report.text.lower()
    assert job.status == jobs.run([app, scenario], preload=False).status


def test_truncated_receive(jobs, mpi):
    app = mpi.compile("crash/errors.c")
    job = jobs.run(mpi.launch(2, app, "truncated", "all"))
    finding = only_finding(job, "mpi_error", {0, 1})  # nothing says which end is wrong
    finding.site_at(app, "truncated_LINE", world_rank=1)
    assert "truncated" in job.stderr


def test_mpich_still_aborts_the_whole_job(jobs, mpich, tmp_path):
    # Hydra may act on the abort before it has read the rank's last words, so they go to a file.
    log = tmp_path / "stderr.txt"
    jobs.run(mpich.launch(2, mpich.compile("crash/errors.c"), "fatal_again",
                          setup=f"exec 2>>{log}"))
    assert "(rank 1 in comm 0): Fatal error in MPI_Type_size: Invalid datatype" in log.read_text()


@pytest.mark.parametrize("scenario, kinds, words", [
    ("in_place", {"crash", "mpi_error"}, "MPI_IN_PLACE is misplaced as recvbuf"),
    ("displacement", {"crash"}, "displs[0] is negative: -1294967296"),
])
def test_bad_argument_is_pointed_out(jobs, mpi, scenario, kinds, words):
    app = mpi.compile("crash/errors.c")
    job = jobs.run([app, scenario])
    assert job.report.first.kind in kinds and words in job.stderr
    job.report.first.site_at(app, f"{scenario}_LINE")


@pytest.mark.parametrize("arguments", [[], ["world"], ["self"]])
def test_error_handlers_behave_as_they_do_unguarded(jobs, mpi, arguments):
    command = [mpi.compile("crash/ok_error_handlers.c"), *arguments]
    job, plain = jobs.run(command), jobs.run(command, preload=False)
    assert "restored: fatal" in job.stdout and "UNKNOWN" not in job.stdout
    assert (job.status, job.stdout) == (plain.status, plain.stdout)
    if plain.status == 0:
        job.assert_silent()
    else:
        only_finding(job, "mpi_error", {0})


def test_a_refused_collective_whose_handler_never_returns_is_no_mismatch(jobs, mpi):
    job = jobs.run(mpi.launch(3, mpi.compile("crash/ok_handler_leaves.cpp")))
    job.assert_silent()
    assert job.stdout == "sum 3\n" * 6


@pytest.mark.parametrize("scenario, kind", [
    ("ok", None), ("exit", "early_exit"), ("error", "mpi_error"),
])
def test_program_that_uses_only_sessions(jobs, mpich, scenario, kind):
    app = mpich.compile("crash/sessions.c")
    job = jobs.run(mpich.launch(2, app, scenario))
    if kind:
        only_finding(job, kind, {1}).site_at(app, f"{scenario}_LINE")
    else:
        job.assert_silent()


def test_error_handlers_in_fortran(jobs, mpi):
    app = mpi.compile("crash/endings.f90")
    job = jobs.run(mpi.launch(2, app, "bad_count"))
    assert "reads back as fatal" in job.stdout and "count is negative: -4" in job.stderr
    only_finding(job, "mpi_error", {1}).site_at(app, "bad_count_LINE")


def test_error_handlers_in_python(jobs, openmpi):
    job = jobs.run(openmpi.launch(2, "/usr/bin/python3", PROGRAMS / "crash/endings.py", "errors"))
    job.assert_silent()
    assert job.stdout.split() == ["raised", "True", "fatal", "True"]
