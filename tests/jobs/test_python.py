"""Python's lines in calls, crashes and holders of memory, and exceptions that nothing catches."""

import os
import re
from pathlib import Path

import pytest

from harness import PROGRAMS, marked_line

SCRIPT = PROGRAMS / "python/scenes.py"
SYSTEM_PYTHON = "/usr/bin/python3"
PARSE_ERROR = "uncaught json.decoder.JSONDecodeError in read_settings"


def where(mark):
    return f"{SCRIPT.name}:{marked_line(SCRIPT, mark)}"


# scripts/test-pythons names more interpreters, which call MPICH through ctypes.
@pytest.fixture(params=[None, *(pytest.param(python, marks=pytest.mark.slow) for python in
                                os.environ.get("MG_TEST_PYTHONS", SYSTEM_PYTHON).split())])
def play(request, jobs):
    mpi = request.getfixturevalue("mpich" if request.param else "openmpi")

    def run(scene, **settings):
        command = mpi.launch(2, request.param or SYSTEM_PYTHON, SCRIPT, scene)
        return jobs.run(command, env={"BINDING": "ctypes" if request.param else "mpi4py"},
                        **{"on_hang": "abort", "timeout": 5, **settings})

    return run


def run_by_mpi4py(jobs, openmpi, scene, **settings):
    return jobs.run(openmpi.launch(2, SYSTEM_PYTHON, "-m", "mpi4py", SCRIPT, scene), **settings)


def test_an_extra_call_is_found_among_calls_whose_tag_keeps_changing(jobs, openmpi):
    script = PROGRAMS / "python/extra_barrier.py"
    report = jobs.run(openmpi.launch(3, SYSTEM_PYTHON, script), on_hang="abort").report
    assert (report.first.kind, report.first.culprits) == ("deadlock", {1})
    assert report.first.site_at(script, "EXTRA", 1)
    assert "misaddressed" not in report.text


def test_calls_have_their_lines_after_a_kill(play):
    report = play("killed").report
    assert (report.first.kind, report.first.culprits) == ("killed", {1})
    assert report.job["program"] == str(SCRIPT)
    assert report.first.site_at(SCRIPT, "IN_GENERATOR", 1).function == "schritte_zählen"

    (calls,) = [each["calls"] for each in report.recent_calls if each["ranks"] == "1"]
    assert [(Path(call["file"]).name, call["line"]) for call in calls[-5:]] == [
        ("made.py", 98), ("made.py", 99), ("made.py", 100),
        (SCRIPT.name, marked_line(SCRIPT, "IN_INIT")),
        (SCRIPT.name, marked_line(SCRIPT, "IN_GENERATOR"))]
    assert [caller["function"] for caller in calls[-2]["callers"]] == ["killed", "<module>"]


def test_status_shows_the_script_and_a_threads_line(jobs, openmpi):
    job = jobs.start(openmpi.launch(2, SYSTEM_PYTHON, "-m", "mpi4py", SCRIPT, "sleeps"))

    def status():
        shown = jobs.mpiguard("status").stdout
        return where("REDUCES") in shown and shown

    assert f"running {SCRIPT}" in job.wait_for(status, "the call's line in the status")
    job.kill()


def test_mismatch_has_its_line(jobs, openmpi):
    finding = jobs.run(openmpi.launch(2, SYSTEM_PYTHON, SCRIPT, "disagrees")).report.first
    assert finding.kind == "mismatch" and finding.site_at(SCRIPT, "REDUCES", 1).function == "total"


def test_strict_finding_has_its_lines(jobs, openmpi):
    command = openmpi.launch(2, SYSTEM_PYTHON, SCRIPT, "mistypes")
    (finding,) = jobs.run(command, check="strict").report.findings
    finding.site_at(SCRIPT, "RECEIVES", 1)
    assert finding.site_at(SCRIPT, "SENDS", 0).callers[-1]["function"] == "<module>"
    jobs.run(command, check="strict", suppress="type-mismatch@mistypes").assert_silent()


def assert_parse_error(job):
    finding = job.report.first
    assert finding.culprits == {1}
    assert f"rank 1 raised an {PARSE_ERROR} at {where('PARSES')}: Expecting" in finding.summary
    assert finding.site_at(SCRIPT, "PARSES", 1).role == "origin"
    assert where("READS") in job.report.text and "KeyError" not in job.report.text


def test_uncaught_exception_is_the_cause_of_a_hang(play):
    job = play("raises")
    assert_parse_error(job)
    job.report.first.site_at(SCRIPT, "WAITS", 0)
    assert job.stderr.count("Traceback (most recent call last)") == 1


def test_uncaught_exception_is_the_cause_of_an_abort(jobs, openmpi):
    job = run_by_mpi4py(jobs, openmpi, "raises")
    assert_parse_error(job)
    assert job.status == 1 and job.report.job["program"] == str(SCRIPT)
    assert "mpi4py called MPI_Abort" in job.stderr
    assert "unknown line" not in job.stderr and "inside MPI" not in job.stderr


def test_uncaught_exception_is_seen_before_the_programs_own_hook(play):
    job = play("own_hook")
    assert_parse_error(job)
    assert job.status == 3 and "Traceback" not in job.stderr


def test_exception_on_every_rank_is_left_to_python(play):
    job = play("all_raise")
    assert job.status == 1 and "JSONDecodeError" in job.stderr and "False" not in job.stdout
    assert "mpiguard" not in job.stderr.replace(str(SCRIPT), "") and not job.report_folders()


def test_exception_after_which_the_program_goes_on_is_no_cause(play):
    job = play("catches")
    assert "KeyError" in job.stderr
    assert 1 in job.report.first.culprits and "KeyError" not in job.report.text


def assert_exit(job, message):
    assert job.report.first.culprits == {1}
    assert job.report.first.summary == (
        f"rank 1 raised an uncaught SystemExit in leave at {where('EXITS')}: {message}")


def test_a_failing_exit_is_the_cause_of_a_hang(play):
    job = play("exits")
    assert_exit(job, "no input")
    assert "no input\n" in job.stderr


def test_a_failing_exit_is_the_cause_of_an_abort(jobs, openmpi):
    job = run_by_mpi4py(jobs, openmpi, "exits_plainly")
    assert_exit(job, "exit status 7")
    assert job.status == 7 and "unknown line" not in job.stderr


def test_an_exit_that_is_caught_or_succeeds_is_no_cause(play):
    report = play("exits_well").report
    assert 1 in report.first.culprits and "SystemExit" not in report.text


def test_a_failing_exit_on_every_rank_is_left_to_python(play):
    job = play("all_exit")
    assert job.status == 1 and "farewell" in job.stderr and job.stdout.count("asked") == 2
    assert "mpiguard" not in job.stderr.replace(str(SCRIPT), "") and not job.report_folders()


def test_an_exception_from_a_wrongly_matched_call_is_an_effect(jobs, openmpi):
    finding = jobs.run(openmpi.launch(3, SYSTEM_PYTHON, SCRIPT, "misreads"),
                       on_hang="abort").report.first
    assert finding.culprits == {2} and "missing from MPI_Barrier #1" in finding.summary
    assert any(note.startswith("then rank 2 raised an uncaught TypeError")
               for note in finding.notes)


def test_crash_shows_the_python_stack(play):
    finding = play("crashes").report.first
    assert finding.kind == "crash" and f"in peek at {where('FAULTS')}" in finding.summary
    lines = [frame["line"] for frame in finding.backtrace if frame.get("file") == str(SCRIPT)]
    assert sorted(lines) == [marked_line(SCRIPT, mark) for mark in ("FAULTS", "PEEKS", "PLAYS")]


def test_holders_of_memory_have_python_lines(play):
    text = " ".join(play("leaks").report.text.split())
    assert re.search(rf"{where('LARGE')} holds \d+ bytes \(40.0 MiB\) in 40 blocks", text)
    assert 30 <= int(re.search(rf"{where('SMALL')} holds about (\d+) MiB", text)[1]) <= 65


def assert_blames_refusal(job, is_blamed):
    finding = job.report.first
    assert (finding.kind, finding.culprits) == ("out_of_memory" if is_blamed else "mpi_error", {1})
    assert (where("REFUSED") in finding.summary) == is_blamed


@pytest.mark.parametrize("scene", ["memory_aborts", "then_aborts"])
def test_refusal_is_blamed_while_its_error_is_handled(play, scene):
    assert_blames_refusal(play(scene), scene.startswith("memory"))


@pytest.mark.parametrize("scene", ["memory_uncaught", "memory_exits", "then_exits", "then_raises"])
def test_refusal_is_blamed_if_its_error_ends_the_program(jobs, openmpi, scene):
    job = run_by_mpi4py(jobs, openmpi, scene, malloc="warn")
    assert_blames_refusal(job, scene.startswith("memory"))
    assert re.search(rf"was refused \d+ bytes by \w+ at \S*{where('REFUSED')}: ", job.stderr)


def test_doctor_checks_a_script_without_running_it(jobs, openmpi):
    script = jobs.folder / "solver"
    script.write_text(f"#!{SYSTEM_PYTHON} -u\nopen('ran', 'w')\n")
    job = jobs.mpiguard("doctor", "--no-job", "--launcher", openmpi.mpirun, script)
    assert job.status == 0 and not (job.cwd / "ran").exists()
    assert re.search(r"^ok .*solver can be guarded: its mpi4py \S+ uses Open MPI", job.stdout, re.M)
    assert re.search(r"^ok .* is Python 3\S+, so reports will name its lines", job.stdout, re.M)

    (jobs.folder / "mpi4py.py").write_text("raise ImportError('not here')\n")
    job = jobs.mpiguard("doctor", "--no-job", SYSTEM_PYTHON, env={"PYTHONPATH": jobs.folder})
    assert re.search(r"^warn .*cannot import mpi4py", job.stdout, re.M) and "not here" in job.stdout
