"""Fatal signals: the rank, the line and the cause, and a death that is otherwise unchanged."""

import os
import platform
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PROGRAMS, compile_program

ON_X86 = platform.machine() == "x86_64"
STACK_LIMIT = "ulimit -s 8192"


def alone(*command, setup=STACK_LIMIT):
    """With no launcher in between, the status is the process's own."""
    return ["sh", "-c", f'{setup}; exec "$@"', "sh", *command]


def only_crash(job, culprits=frozenset({0})):
    (finding,) = job.report.findings
    assert (finding.kind, finding.culprits) == ("crash", culprits)
    assert job.stderr.count(finding.summary) == 1
    return finding


@pytest.mark.parametrize("scenario, mark, number, words", [
    ("null_function", None, signal.SIGSEGV, ["null pointer", "jumped to address 0x0"]),
    ("read_only", None, signal.SIGSEGV, ["/faults (r", "read-only"]),
    ("past_mapping", None, signal.SIGSEGV, ["not mapped, 24 bytes past the end of"]),
    ("short_file", None, signal.SIGBUS, ["memfd:results", "too short"]),
    ("division", None, signal.SIGFPE, ["integer division by zero"] if ON_X86 else []),
    ("bad_instruction", None, signal.SIGILL, ["illegal instruction"]),
    ("assertion", None, signal.SIGABRT, ["failed assertion", "zero == 1"]),
    ("forbidden_call", None, signal.SIGSYS, ["seccomp"]),
    ("cpu_limit", None, signal.SIGXCPU, ["ulimit -t"]),
    ("broken_socket", None, signal.SIGPIPE, ["descriptor 77 (socket:"]),
    ("recursion", None, signal.SIGSEGV, ["stack overflow", "8388608 bytes", "recursion with"]),
    ("thread_overflow", "recursion", signal.SIGSEGV,
     ["stack overflow", "1048576 bytes", "OMP_STACKSIZE", "(worker)"]),
    ("overtaken", "null_pointer", signal.SIGSEGV, ["not on the main thread"]),
    ("exhausted", "bad_instruction", signal.SIGILL, ["exhausted"]),
    ("loader_locked", "null_pointer", signal.SIGSEGV, ["null pointer"]),
    ("before_init", "null_pointer", signal.SIGSEGV, ["before MPI_Init"]),
    ("after_finalize", "null_pointer", signal.SIGSEGV, ["after MPI_Finalize"]),
])
def test_each_signal_gives_line_and_cause(jobs, any_mpi, scenario, mark, number, words):
    app = any_mpi.compile("crash/faults.c")
    job = jobs.run(alone(app, scenario))
    assert job.status == -number
    finding = only_crash(job)
    assert number.name in finding.summary
    finding.site_at(app, f"{mark or scenario}_LINE")
    for part in words:
        assert part in job.report.text


def test_large_array_on_a_thread_is_an_overflow(jobs, any_mpi):
    app = any_mpi.compile("crash/faults.c", flags=["-fstack-clash-protection"])
    assert "stack overflow" in only_crash(jobs.run([app, "thread_array"])).summary


def test_uncaught_exception_is_placed_at_its_throw(jobs, any_mpi):
    app = any_mpi.compile("crash/throws.cpp")
    finding = only_crash(jobs.run([app]))
    assert "uncaught C++ exception" in finding.summary
    finding.site_at(app, "THROW")


def test_first_rank_is_the_culprit_and_the_others_are_shown(jobs, mpi):
    app = mpi.compile("crash/faults.c", flags=["-O2"])
    job = jobs.run(mpi.launch(3, app, "null_pointer"))
    finding = only_crash(job, {2})
    assert "null pointer" in finding.summary
    assert finding.site_at(app, "null_pointer_LINE").function == "null_pointer"
    assert finding.victims == {0, 1}
    assert finding.site_at("crash/scenarios.h", "OTHERS").ranks == {0, 1}
    assert platform.node().split(".")[0] in job.stderr
    assert job.status == jobs.run(mpi.launch(3, app, "null_pointer"), preload=False).status


@pytest.mark.parametrize("ranks", [4, pytest.param(100, marks=pytest.mark.slow)])
def test_ranks_that_crash_on_one_line_are_one_finding(jobs, openmpi, ranks):
    app = openmpi.compile("crash/faults.c")
    job = jobs.run(openmpi.launch(ranks, app, "null_pointer", "all"), limit_s=400)
    only_crash(job, set(range(ranks)))
    assert job.stderr.count("mpiguard: CRASH") == 1


def test_unrelated_crashes_are_both_reported(jobs, any_mpi):
    app = any_mpi.compile("crash/faults.c")
    report = jobs.run(any_mpi.launch(2, app, "two_places", "all")).report
    by_culprit = {finding["culprits"]: finding for finding in report.findings}
    by_culprit["0"].site_at(app, "assertion_LINE")
    by_culprit["1"].site_at(app, "null_pointer_LINE")


def test_rank_stuck_in_open_mpis_handler_is_ended(jobs, openmpi):
    app = openmpi.compile("crash/faults.c")
    job = jobs.run(openmpi.launch(2, app, "damaged_heap"))
    assert "damaged heap" in only_crash(job, {1}).summary
    assert job.status == 128 + signal.SIGABRT


def test_crash_before_init_under_a_launcher(jobs, mpi):
    app = mpi.compile("crash/faults.c")
    finding = jobs.run(mpi.launch(2, app, "pipe_before_init")).report.first
    assert finding.kind == "crash" and "before MPI_Init" in finding.summary
    finding.site_at(app, "broken_socket_LINE")


def test_broken_pipe_of_a_tool_that_never_calls_mpi_is_left_alone(jobs, any_mpi):
    job = jobs.run([any_mpi.compile("crash/faults.c"), "pipe_before_init"])
    assert job.status == -signal.SIGPIPE
    assert not job.output and not job.report_folders()


def test_signal_from_another_process_names_the_sender(jobs, any_mpi):
    app = any_mpi.compile("crash/faults.c")
    job = jobs.start([app, "sleeps"])
    job.wait_for_output("asleep")
    job.signal(signal.SIGABRT)
    assert job.wait().status == -signal.SIGABRT
    only_crash(job).site_at(app, "sleeps_LINE")
    assert f"process {os.getpid()} sent the signal" in job.report.text


def test_signal_without_a_handler_is_reported_afterwards(jobs, openmpi):
    job = jobs.run(openmpi.launch(2, openmpi.compile("crash/faults.c"), "file_limit"))
    assert "SIGXFSZ" in only_crash(job, {1}).summary
    assert "ulimit -f" in job.report.text


def test_core_file_shows_the_fault_itself(jobs, openmpi):
    if "/" in Path("/proc/sys/kernel/core_pattern").read_text():
        pytest.skip("core files do not go to the working directory here")
    app = openmpi.compile("crash/faults.c")
    job = jobs.run(alone(app, "before_init", setup="ulimit -c $(ulimit -H -c)"))
    (core,) = job.cwd.glob("core*")
    shown = run_gdb("-ex", "p $_siginfo._sifields._sigfault.si_addr", app, core)
    assert re.search(r"^#0 .*null_pointer", shown, re.M) and "(void *) 0x8" in shown


def run_gdb(*arguments):
    if not shutil.which("gdb"):
        pytest.skip("gdb is not installed")
    command = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex",
               "set debug-file-directory /nonexistent", "-ex", "bt", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout


@pytest.mark.parametrize("scenario", ["null_pointer", "broken_socket"])
def test_gdb_attaches_to_a_held_rank(jobs, any_mpi, scenario):
    app = any_mpi.compile("crash/faults.c")
    job = jobs.start(any_mpi.launch(2, app, scenario), on_crash="wait", timeout=1, on_hang="abort")
    held = job.wait_for_output(r"rank 1 is held for a debugger on (\S+), pid (\d+).* gdb -p \2$")
    assert held[1] == platform.node()
    assert app.where(f"{scenario}_LINE") in run_gdb("-p", held[2])
    assert job.status is None

    run_gdb("-p", held[2], "-ex", "set {int}&mpiguard_hold = 0")
    assert job.wait().status != 0
    only_crash(job, {1})


def test_held_rank_ends_with_its_job(jobs, openmpi):
    app = openmpi.compile("crash/faults.c")
    job = jobs.start([app, "null_pointer"], on_crash="wait")
    job.wait_for_output("gdb -p")
    job.signal(signal.SIGTERM)
    assert job.wait().status == -signal.SIGTERM
    only_crash(job)


def test_process_without_mpi_is_reported_only_on_request(jobs):
    app = compile_program("crash/no_mpi.c")
    plain, default = jobs.run([app], preload=False), jobs.run([app])
    assert (default.status, default.output) == (plain.status, plain.output)
    assert not default.report_folders()

    job = jobs.run([app], crash="all")
    assert job.status == -signal.SIGSEGV
    assert only_crash(job).summary.startswith("no_mpi (pid ")
    job.report.first.site_at(app, "FAULT")


def test_forked_child_is_reported_apart_on_request(jobs, any_mpi):
    job = jobs.run([any_mpi.compile("crash/ok_signals.c"), 0], crash="all")
    assert job.status == 0 and "child: 0xb" in job.stdout
    assert re.search(r"ok_signals \(pid \d+, no MPI rank\) crashed", job.stderr)
    assert "rank 0 crashed" not in job.stderr


def test_launcher_gets_a_backtrace_on_request(jobs, openmpi):
    job = jobs.start(openmpi.launch(1, openmpi.compile("crash/faults.c"), "sleeps"), crash="all")
    job.wait_for_output("asleep")
    job.signal(signal.SIGSEGV)
    job.wait_for_output(r"mpiguard: \S+ \(pid \d+, no MPI rank\) crashed with SIGSEGV")


def test_crash_reports_can_be_turned_off(jobs, mpi):
    job = jobs.run(mpi.launch(2, mpi.compile("crash/faults.c"), "null_pointer"), crash="off")
    assert job.status != 0
    assert "mpiguard:" not in job.stderr and not job.report_folders()


@pytest.mark.parametrize("scenario, mark, status", [
    ("exits", "FAULT", 42),
    ("raises", "FAULT", -signal.SIGSEGV),
    ("aborts", "FAULT", -signal.SIGABRT),
    ("aborts_job", "FAULT", 59),
    ("one_shot", "FAULT", -signal.SIGSEGV),
    ("returns", "FAULT", -signal.SIGSEGV),
    ("returns_to_abort", "ABORT", -signal.SIGABRT),
])
def test_own_handler_runs_and_the_fault_is_still_the_finding(jobs, any_mpi, scenario, mark, status):
    app = any_mpi.compile("crash/fatal_handlers.c")
    job = jobs.run([app, scenario])
    assert job.status == status and "own handler" in job.stdout
    finding = only_crash(job)
    finding.site_at(app, mark)
    assert mark == "ABORT" or "SIGSEGV (null pointer)" in finding.summary
    assert ("kept returning" in job.report.text) == (scenario == "returns")


def test_overflow_under_a_handler_that_cannot_run(jobs, mpi):
    app = mpi.compile("crash/fatal_handlers.c")
    job = jobs.run(alone(app, "overflows"))
    assert job.status == -signal.SIGSEGV and "own handler" not in job.stdout
    assert "stack overflow" in only_crash(job).summary


@pytest.mark.parametrize("seconds", [0, pytest.param(5, marks=pytest.mark.slow)])
def test_program_sees_its_signals_as_it_does_unguarded(jobs, mpi, seconds):
    command = alone(mpi.compile("crash/ok_signals.c"), seconds)
    job = jobs.run(command)
    job.assert_silent()
    assert "deep handler: 1, errno 33" in job.stdout and "handled: 5" in job.stdout
    assert job.stdout == jobs.run(command, preload=False).stdout


def test_handlers_run_on_the_stacks_that_they_have_unguarded(jobs, mpi):
    command = alone(mpi.compile("crash/ok_handler_stacks.c"))
    job = jobs.run(command)
    job.assert_silent()
    for words in ("ordinary stack", "alternate stack", "fiber's stack", "child: 0\n"):
        assert words in job.stdout
    assert job.stdout == jobs.run(command, preload=False).stdout


@pytest.mark.parametrize("limits", ["ulimit -s 8192", "ulimit -s 8192 -v 4000000"])
def test_a_handler_that_assembly_installs_has_its_room(jobs, openmpi, limits):
    """Under MPICH the program fails by itself, on the alternate stack that UCX brings."""
    app = openmpi.compile("crash/ok_assembly_handler.c")
    job = jobs.run(openmpi.launch(1, app, setup=limits))
    assert job.stdout == "21 0\n"
    job.assert_silent()


@pytest.mark.slow
def test_go_keeps_the_signal_stack_that_it_has_found(jobs, any_mpi, tmp_path):
    if not shutil.which("go"):
        pytest.skip("Go is not installed")
    library = tmp_path / "goroutines.so"
    subprocess.run(["go", "build", "-buildmode=c-shared", "-o", library,
                    PROGRAMS / "crash/ok_goroutines.go"], check=True)
    job = jobs.run([any_mpi.compile("crash/ok_calls_go.c"), library])
    job.assert_silent()
    assert "OK" in job.stdout


def test_handler_that_retries_is_waiting(jobs, any_mpi):
    job = jobs.run([any_mpi.compile("crash/ok_retries.c")])
    job.assert_silent()
    assert "OK" in job.stdout


@pytest.mark.parametrize("scenario", ["null_pointer", "before_init"])
def test_fortran_runtime_still_has_its_say(jobs, any_mpi, scenario):
    app = any_mpi.compile("crash/endings.f90")
    job = jobs.run([app, scenario])
    assert job.status == -signal.SIGSEGV and "Program received signal SIGSEGV" in job.stderr
    only_crash(job).site_at(app, f"{scenario}_LINE")


def test_python_faulthandler_still_has_its_say(jobs, openmpi):
    script = PROGRAMS / "crash/endings.py"
    job = jobs.run(openmpi.launch(2, "/usr/bin/python3", script, "faulthandler"))
    assert "Fatal Python error: Segmentation fault" in job.stderr
    assert "SIGSEGV (null pointer)" in only_crash(job, {1}).summary


@pytest.mark.parametrize("arguments, words", [([], "heap-buffer-overflow"), (["fault"], "SEGV")])
def test_address_sanitizer_gives_its_report(jobs, mpi, arguments, words):
    app = mpi.compile("crash/overrun.c", flags=["-fsanitize=address"])
    job = jobs.run(mpi.launch(1, app, *arguments))
    assert job.status != 0
    assert f"AddressSanitizer: {words}" in job.stderr and app.where("OVERRUN") in job.stderr


@pytest.mark.parametrize("arguments", [[], pytest.param(["fault"], marks=pytest.mark.slow)])
def test_valgrind_gives_its_report(jobs, any_mpi, arguments):
    if not shutil.which("valgrind"):
        pytest.skip("valgrind is not installed")
    app = any_mpi.compile("crash/overrun.c")
    valgrind = ["valgrind", "-q", "--read-inline-info=no"]
    job = jobs.run(any_mpi.launch(1, *valgrind, app, *arguments), limit_s=300)
    assert "Invalid write of size 1" in job.stderr and app.where("OVERRUN") in job.stderr
    if arguments:
        only_crash(job).site_at(app, "OVERRUN")
    else:
        job.assert_silent()
        assert "mpiguard" not in job.stderr.replace(str(app), "")
