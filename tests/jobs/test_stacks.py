"""Functions, files and lines in reports: optimised, stripped, rebuilt and interpreted programs."""

import os
import platform
import re
import shutil
import subprocess

import pytest

from harness import PROGRAMS, Report, compile_program, marked_line

LONELY = "inspect/lonely.c"
SCRIPT = "inspect/stuck.py"
SYSTEM_PYTHON = "/usr/bin/python3"

# scripts/test-pythons names more of them.
PYTHONS = os.environ.get("MG_TEST_PYTHONS", SYSTEM_PYTHON).split()


def slowly(value):
    return pytest.param(value, marks=pytest.mark.slow)


def hang(jobs, command, **settings):
    job = jobs.start(command, timeout=1, **settings)
    report = job.wait_for_report()
    job.kill()
    return report


def tool(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def waiting_site(report):
    return report.first.sites[0]


def report_again(jobs, report, *flags):
    return Report(jobs.mpiguard("report", "--format", "json", *flags, report.folder).stdout)


@pytest.mark.parametrize("flags", ["-O2", slowly("-O2 -gdwarf-4"), slowly("-O2 -gsplit-dwarf"),
                                   slowly("-O2 -flto -gz")])
def test_tail_calls_and_inlined_functions_keep_their_lines(jobs, any_mpi, flags):
    app = any_mpi.compile("inspect/tail_calls.c", flags=flags.split())
    report = hang(jobs, any_mpi.launch(3, app))
    assert report.first.site_at(app, "BARRIER", world_rank=2).function == "synchronise"
    assert report.first.site_at(app, "REDUCE", world_rank=0).function == "reduce"
    assert re.search(rf"step .*{app.where('STEP')}", report.text)
    assert re.search(rf"main .*{app.where('MAIN')}", report.text)


@pytest.mark.parametrize("level", ["-O0", slowly("-O2")])
def test_cxx_is_shown_at_the_users_line_and_not_in_the_standard_library(jobs, any_mpi, level):
    app = any_mpi.compile("inspect/grid.cpp", flags=[level])
    site = hang(jobs, any_mpi.launch(2, app)).first.site_at(app, "SLEEP", world_rank=1)
    assert site.function == "mesh::Grid<double>::exchange"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the stub is x86-64's")
def test_a_thread_that_is_caught_in_a_linkage_stub_has_its_whole_stack(jobs, any_mpi):
    app = any_mpi.compile("inspect/in_stub.c")
    assert re.search(rf"main .*{app.where('SPIN')}", hang(jobs, any_mpi.launch(2, app)).text)


@pytest.mark.parametrize("on_hang, mark, state", [("report", "RELAX", "in or after the call"),
                                                  ("abort", "SPIN", "computing")])
def test_a_computing_rank_is_found_where_sampling_is_denied(jobs, any_mpi, on_hang, mark, state):
    app, deny = any_mpi.compile("inspect/spins.c"), compile_program("safety/deny.c")
    report = hang(jobs, any_mpi.launch(2, deny, "perf", app), on_hang=on_hang)
    assert state in report.first.site_at(app, mark, world_rank=1).state
    assert re.search(rf"main .*{app.where('SOLVE')}", report.text)


def test_fortran_module_and_contained_procedures(jobs, any_mpi):
    app = any_mpi.compile("inspect/solver.f90")
    finding = hang(jobs, any_mpi.launch(2, app)).first
    assert finding.site_at(app, "SLEEP", world_rank=1).function == "doze"
    assert finding.site_at(app, "BARRIER", world_rank=0).function == "solver::relax"


@pytest.mark.parametrize("build_id", ["sha1", slowly("none")])
def test_debug_link_beside_the_program(jobs, any_mpi, build_id):
    app = jobs.copy_in(any_mpi.compile(LONELY, flags=[f"-Wl,--build-id={build_id}"]))
    debug_file = jobs.make_dir(".debug") / "lonely.dbg"
    tool("objcopy", "--only-keep-debug", app, debug_file)
    tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", app)
    assert hang(jobs, [app]).first.site_at(LONELY, "WAIT").function == "await_reply"


def shifted_copy(jobs, any_mpi, flags=()):
    """The same code, from a source whose lines have moved."""
    source = jobs.folder / "lonely.c"
    source.write_text("\n" * 3 + (PROGRAMS / LONELY).read_text())
    return any_mpi.compile(source, flags=flags)


def test_stripped_program_gets_its_lines_afterwards_from_the_right_file_only(jobs, any_mpi):
    original = any_mpi.compile(LONELY)
    app = jobs.copy_in(original)
    tool("strip", app)
    report = hang(jobs, [app])
    site = waiting_site(report)
    assert site.module == str(app) and not {"function", "file", "line"} & set(site)
    assert original.where("WAIT") in tool("addr2line", "-e", original, site.offset)

    build_id = re.search(r"Build ID: (\w+)", tool("readelf", "-n", app))[1]
    by_id = jobs.make_dir(f"debug/.build-id/{build_id[:2]}") / f"{build_id[2:]}.debug"
    shutil.copy(shifted_copy(jobs, any_mpi), by_id)
    shutil.copy(by_id, app)
    assert "line" not in waiting_site(report_again(jobs, report, "--debug-dir", jobs.folder))

    shutil.copy(original, jobs.make_dir("debug/release-3") / "any-name")
    report_again(jobs, report, "--debug-dir", jobs.folder / "debug").first.site_at(LONELY, "WAIT")


@pytest.mark.parametrize("build_id", [slowly("sha1"), "none"])
def test_program_rebuilt_during_and_after_the_job(jobs, any_mpi, build_id):
    flags = [f"-Wl,--build-id={build_id}"]
    app = jobs.copy_in(any_mpi.compile("safety/steps.c", flags=flags))
    rebuilt = any_mpi.compile("safety/steps.c", flags=[*flags, "-O1"])
    job = jobs.start(any_mpi.launch(2, app, "init", "gate=never"), timeout=2,
                     env={"GATES": jobs.folder})
    job.wait_for_output("at gate")
    app.unlink()
    shutil.copy(rebuilt, app)
    report = job.wait_for_report()
    job.kill()
    report.first.site_at(rebuilt, "GATE", world_rank=1)
    assert report_again(jobs, report).first["sites"] == report.first["sites"]


def test_rebuilt_program_without_a_build_id_lends_no_lines(jobs, any_mpi):
    flags = ["-Wl,--build-id=none"]
    app = jobs.copy_in(any_mpi.compile(LONELY, flags=flags))
    tool("strip", app)
    report = hang(jobs, [app])
    shutil.copy(shifted_copy(jobs, any_mpi, flags), app)
    assert "line" not in waiting_site(report_again(jobs, report))


def test_program_too_large_to_map_under_the_ranks_limit(jobs, mpich):
    app = jobs.copy_in(mpich.compile("inspect/grid.cpp"))
    os.truncate(app, 4 << 30)
    report = hang(jobs, mpich.launch(2, app, setup="ulimit -v 500000"))
    report.first.site_at("inspect/grid.cpp", "SLEEP", world_rank=1)


@pytest.mark.slow
def test_corrupt_debug_information_leaves_the_names(jobs, any_mpi):
    app, junk = jobs.copy_in(any_mpi.compile(LONELY)), jobs.folder / "junk"
    junk.write_bytes(bytes(range(256)) * 16)
    tool("objcopy", f"--update-section=.debug_abbrev={junk}", app)
    site = waiting_site(hang(jobs, [app]))
    assert site.function == "await_reply" and "line" not in site


def assert_python_lines(report):
    assert report.first.site_at(SCRIPT, "SLEEP", world_rank=1).function == "größe_laden"
    assert report.first.site_at(SCRIPT, "BARRIER", world_rank=0).function == "step"
    for mark in ("SORT", "WATCH"):
        assert f"stuck.py:{marked_line(SCRIPT, mark)}" in report.text


def test_mpi4py_ranks_are_shown_at_their_python_lines(jobs, openmpi):
    pytest.importorskip("mpi4py")
    assert_python_lines(hang(jobs, openmpi.launch(2, SYSTEM_PYTHON, PROGRAMS / SCRIPT)))


@pytest.mark.slow
@pytest.mark.parametrize("python", PYTHONS)
def test_python_version(jobs, mpich, python):
    assert_python_lines(hang(jobs, mpich.launch(2, python, PROGRAMS / SCRIPT, "ctypes")))
