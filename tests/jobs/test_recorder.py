"""What a rank writes into its record, checked by programs that read their own."""

import pytest

from harness import BUILD, ROOT, compile_program

RECORD_HEADERS = [f"-I{ROOT / 'src'}", f"-I{BUILD / 'generated'}", "-w"]


def assert_all_ok(job, ranks):
    """Under MPICH a line and its end are two writes, and another rank's may come between."""
    assert (job.status, job.stdout.replace("\n", "")) == (0, "OK" * ranks), job.output
    job.assert_silent()


@pytest.mark.parametrize("source, ranks", [("messages.c", 2), ("communicators.c", 3)])
def test_the_record_follows_the_program(jobs, mpi, source, ranks):
    app = mpi.compile(f"recorder/{source}", flags=RECORD_HEADERS)
    assert_all_ok(jobs.run(mpi.launch(ranks, app), limit_s=120), ranks)


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_repeated_calls_leave_the_same_record_as_others(jobs, mpi, seed):
    app = mpi.compile("recorder/repeats.c", flags=[*RECORD_HEADERS, "-O1", "-pthread"])
    assert_all_ok(jobs.run(mpi.launch(2, app, str(seed)), limit_s=120), 2)


def test_a_repeated_call_may_fail_or_run_a_callback(jobs, mpi):
    app = mpi.compile("recorder/repeat_interrupted.c", flags=RECORD_HEADERS)
    for handler in ("return", "callback"):
        assert_all_ok(jobs.run(mpi.launch(1, app, handler)), 1)


def test_calls_in_and_after_callbacks_count(jobs, mpi):
    app = mpi.compile("recorder/callbacks.cc", "recorder/expect.c", flags=[*RECORD_HEADERS, "-O2"])
    assert_all_ok(jobs.run(mpi.launch(1, app)), 1)


@pytest.mark.parametrize("binding", range(3), ids=["mpif.h", "mpi", "mpi_f08"])
def test_a_fortran_call_counts_once_at_its_own_line(jobs, mpi, binding):
    large = ["-DLARGE"] if binding == 2 and mpi.name == "mpich" else []
    app = mpi.compile("bindings/counted_once.F90", "recorder/expect.c",
                      flags=[*RECORD_HEADERS, f"-DBINDING={binding}", *large])
    assert_all_ok(jobs.run(mpi.launch(1, app)), 1)


@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
def test_a_recorded_path_is_the_backtrace_of_its_call(jobs, mpi, optimisation):
    app = mpi.compile("recorder/call_paths.c", flags=[*RECORD_HEADERS, optimisation, "-rdynamic"])
    plugins = [compile_program("recorder/path_plugin.c", shared=True, flags=["-O2", *flags])
               for flags in (["-DROOM=1000"], ["-DROOM=2000"],
                             ["-DROOM=8", "-g0", "-fno-asynchronous-unwind-tables",
                              "-fno-unwind-tables"])]
    assert_all_ok(jobs.run(mpi.launch(1, app, *plugins), limit_s=120), 1)


def test_a_repeated_call_takes_no_lock(jobs, mpi):
    app = mpi.compile("recorder/no_lock.c", flags=[*RECORD_HEADERS, "-rdynamic"])
    assert_all_ok(jobs.run(mpi.launch(1, app, "locks")), 1)


@pytest.mark.parametrize("hold", ["brief", "long"])
def test_a_second_thread_waits_for_the_plain_stores_of_the_first(jobs, mpi, hold):
    app = mpi.compile("recorder/second_thread.c", flags=[*RECORD_HEADERS, "-pthread"])
    assert_all_ok(jobs.run(mpi.launch(1, app, hold)), 1)


def test_threads_that_share_channels_and_requests_leave_exact_counts(jobs, mpi):
    app = mpi.compile("recorder/no_lock.c", flags=[*RECORD_HEADERS, "-DONLY_COUNTS"])
    assert_all_ok(jobs.run(mpi.launch(1, app, "counts"), limit_s=120), 1)
