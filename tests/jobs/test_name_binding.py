"""Every name binds as it would without mpiguard, and every way into MPI is still guarded."""

import re
import shutil
import subprocess

import pytest

from harness import compile_program

ONLY_MPI = ["-Wl,--no-as-needed", "-Dstart=unused_1", "-Dhang=unused_2", "-Dfinish=unused_3"]


def steps(text, **plugins):
    """The arguments of host.c, with plug-ins in place of their names."""
    return [plugins.get(word, word) for word in text.split()]


def assert_as_bare(jobs, command, expected):
    bare, guarded = jobs.run(command, preload=False), jobs.run(command)
    assert (guarded.status, guarded.stdout) == (bare.status, bare.stdout), guarded.output
    assert (bare.status, bare.stdout) == (0, expected)
    guarded.assert_silent()


def assert_hang_is_seen(jobs, command, program):
    finding = jobs.start(command).wait_for_report().first
    assert finding.kind == "deadlock"
    assert finding.site_at(program, "WAITS", world_rank=0)


def test_a_program_without_mpi_finds_none(jobs):
    assert_as_bare(jobs, [compile_program("front/probes.c")], "error 0, found 0\n")


@pytest.mark.parametrize("flags", [[], ["-no-pie", "-fno-pie"], ["-fno-plt", "-Wl,-z,now"]],
                         ids=["lazy", "fixed", "bound"])
def test_pointers_and_look_ups_are_guarded(jobs, mpi, flags):
    app = mpi.compile("front/ways.c", mpi.compile("front/table.c", shared=True), flags=flags)
    assert_as_bare(jobs, mpi.launch(2, app), "")
    assert_hang_is_seen(jobs, mpi.launch(2, app, "hang"), app)


@pytest.mark.parametrize("tracer", [["sotruss"], ["sotruss", "--exit"]], ids=["calls", "returns"])
def test_a_tracer_in_the_loader_sees_the_guarded_calls(jobs, mpi, tracer):
    app = mpi.compile("front/traced.c", flags=["-Wl,-z,lazy"])
    bare, guarded = (jobs.run(mpi.launch(1, *tracer, app), preload=on) for on in (False, True))
    calls = re.findall(r"\bMPI_\w+", bare.stderr)
    assert "MPI_Barrier" in calls
    assert (guarded.status, re.findall(r"\bMPI_\w+", guarded.stderr)) == (0, calls)
    assert_hang_is_seen(jobs, mpi.launch(2, *tracer, app), app)


def test_a_tool_in_the_program_has_one_address(jobs, mpich):
    app = mpich.compile("front/linked_tool.c", mpich.compile("front/table.c", shared=True))
    assert_as_bare(jobs, mpich.launch(1, app), "the tool was called\n")


@pytest.mark.parametrize("host_flags, plugin_flags, script", [
    ([], [], "open l plugin"),
    ([], ["-DSTARTS_WHEN_LOADED", "-Wl,--hash-style=sysv"], "open n plugin"),
    (["-pg", "-rdynamic"], [], "open l plugin"),
    ([], ["-nostartfiles"], "open ng library open l plugin"),
    ([], [], "open l library call probe close open l plugin"),
], ids=["private", "constructor", "gprof", "no-init", "probed"])
def test_a_plug_in_is_guarded(jobs, mpi, host_flags, plugin_flags, script):
    plugin = mpi.compile("front/plugin.c", shared=True, flags=plugin_flags)
    library = mpi.compile("front/plugin.c", shared=True, flags=ONLY_MPI)
    arguments = steps(f"{script} call start call hang", plugin=plugin, library=library)
    host = compile_program("front/host.c", flags=host_flags)
    assert_hang_is_seen(jobs, mpi.launch(2, host, *arguments), plugin)


def test_a_plug_in_is_guarded_after_more_modules_than_are_kept(jobs, mpich, tmp_path):
    plugin = mpich.compile("front/plugin.c", shared=True)
    other = compile_program("front/stand_in.c", shared=True)
    crowd = [word for number in range(200)
             for word in ("load", shutil.copy(other, tmp_path / f"lib{number}.so"))]
    arguments = crowd + steps("open l plugin call start call hang", plugin=plugin)
    assert_hang_is_seen(jobs, mpich.launch(2, compile_program("front/host.c"), *arguments), plugin)


def test_a_plug_in_is_guarded_after_clearenv(jobs, mpich):
    plugin = mpich.compile("front/plugin.c", shared=True, flags=["-DHANGS_WHEN_LOADED"])
    arguments = steps("open l first call start clearenv open l plugin", plugin=plugin,
                      first=mpich.compile("front/plugin.c", shared=True, name="libfirst.so"))
    assert_hang_is_seen(jobs, mpich.launch(2, compile_program("front/host.c"), *arguments), plugin)


def plugin_without_its_library(mpi):
    shown = subprocess.check_output([f"mpicc.{mpi}", "-show"], text=True).split()
    return {"plugin": compile_program("front/plugin.c", shared=True,
                                      flags=[word for word in shown if word.startswith("-I")]),
            "library": mpi.compile("front/plugin.c", shared=True, flags=ONLY_MPI)}


@pytest.mark.parametrize("script",
                         ["open l plugin open ng library", "open ng library open l plugin"],
                         ids=["before", "after"])
def test_a_plug_in_that_does_not_link_to_its_mpi_is_guarded(jobs, mpich, script):
    plugins = plugin_without_its_library(mpich)
    arguments = steps(f"{script} call start call hang", **plugins)
    assert_hang_is_seen(jobs, mpich.launch(2, compile_program("front/host.c"), *arguments),
                        plugins["plugin"])


def test_an_import_keeps_its_library_loaded_only_once_it_is_called(jobs, mpich):
    plugins = plugin_without_its_library(mpich)
    plugins["library"] = next(word for word in subprocess.check_output(
        ["ldd", plugins["library"]], text=True).split() if "/libmpich.so" in word)
    host, name = compile_program("front/host.c"), plugins["library"].rpartition("/")[2]
    opening = "open lg library open l plugin"
    assert_as_bare(jobs, [host, *steps(f"{opening} swap close", **plugins)], "")
    assert_as_bare(jobs, [host, *steps(f"{opening} call probe swap close call probe", **plugins)],
                   f"{name} stays loaded\n")


@pytest.mark.parametrize("flags, after", [
    (["-nostartfiles", "-DSUMS_WHEN_LOADED"], "swap"),
    (["-Wl,-init,sum"], "close"),
], ids=["no-init", "own-init"])
def test_a_constructor_that_goes_unseen_brings_no_finding(jobs, mpich, flags, after):
    plugins = {"plugin": mpich.compile("front/plugin.c", shared=True),
               "unseen": mpich.compile("front/plugin.c", shared=True, flags=flags)}
    host = compile_program("front/host.c")
    first, second = (steps(f"open l plugin call start call sum {own} call sum call finish",
                           **plugins)
                     for own in ("call sum", f"open l unseen {after}"))
    assert_as_bare(jobs, mpich.launch(1, host, *first, ":", "-n", "1", host, *second),
                   "total 2\n" * 3)


@pytest.mark.parametrize("script", [
    "open l serial call solve open l plugin call start call solve",
    "open l plugin open l serial call solve call start call solve",
    "open lg plugin call start open ld serial call solve",
], ids=["first", "second", "deep"])
def test_a_serial_stand_in_keeps_its_callers(jobs, mpi, script):
    plugins = {"plugin": mpi.compile("front/plugin.c", shared=True),
               "serial": compile_program("front/stand_in.c", shared=True)}
    command = mpi.launch(2, compile_program("front/host.c"), *steps(script, **plugins))
    assert_as_bare(jobs, command + steps("call sum call finish"), "total 2\n")
    assert_hang_is_seen(jobs, command + steps("call hang"), plugins["plugin"])


def test_no_plug_in_is_kept_loaded(jobs, mpi):
    plugins = {"plugin": mpi.compile("front/plugin.c", shared=True),
               "library": mpi.compile("front/plugin.c", shared=True, name="libsecond.so")}
    script = "open lg library call start open l plugin call sum close open l plugin call sum close"
    assert_as_bare(jobs, mpi.launch(2, compile_program("front/host.c"),
                                    *steps(f"{script} call finish", **plugins)), "total 2\n" * 2)


def test_mpi_can_be_unloaded_and_started_again(jobs, mpich):
    once = steps("open l plugin call start call sum call finish close",
                 plugin=mpich.compile("front/plugin.c", shared=True))
    assert_as_bare(jobs, [compile_program("front/host.c"), *once, *once], "total 1\n" * 2)
