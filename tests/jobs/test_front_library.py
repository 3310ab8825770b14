"""Processes that the library cannot or should not guard run as they would without it."""

import re
import shutil
import subprocess

import pytest

from harness import BUILD, LIBRARY, ROOT, compile_program


def warnings(job):
    return [line for line in job.stderr.splitlines() if line.startswith("mpiguard:")]


@pytest.mark.parametrize("way, warning", [("c", "not one that mpiguard knows"),
                                          ("fortran", "saw no calls"), ("namesake", None)])
def test_an_unknown_library_passes_through(jobs, way, warning):
    app = compile_program("front/uses_strange_mpi.c",
                          compile_program("front/strange_mpi.c", shared=True))
    job = jobs.run([app, way])
    assert (job.status, job.stdout) == (0, "42\n")
    assert [warning in line for line in warnings(job)] == ([True] if warning else [])


def test_a_missing_back_end_warns_once(jobs, mpi, tmp_path):
    lonely = shutil.copy(LIBRARY, tmp_path)
    app = mpi.compile("bindings/skips.c")
    job = jobs.run(mpi.launch(3, "env", f"LD_PRELOAD={lonely}", app, "correct"), preload=False)
    assert (job.status, job.stdout) == (0, "total 3\n")
    (warning,) = warnings(job)
    assert f"backend-{mpi}.so" in warning and "unguarded" in warning


@pytest.mark.parametrize("ranks, scene, output", [(2, "outlived", "dropped\n"), (8, "help", "")],
                         ids=["alone", "together"])
def test_an_exit_before_init_leaves_no_record_if_no_monitor_starts(jobs, any_mpi, tmp_path, ranks,
                                                                   scene, output):
    lonely = shutil.copy(LIBRARY, tmp_path)
    command = any_mpi.launch(ranks, "env", f"LD_PRELOAD={lonely}",
                             any_mpi.compile("causes/late_start.c"), scene)
    job = jobs.run(command, preload=False)  # which checks that no segment is left
    assert (job.status, job.stdout) == (0, output)


def test_a_rank_gains_little(jobs, mpi):
    command = mpi.launch(2, mpi.compile("front/footprint.c"))
    bare, disabled, guarded = ([int(word) for word in jobs.run(command, **settings).stdout.split()]
                               for settings in ({"preload": False}, {"disable": "1"}, {}))
    assert bare[1:] == disabled[1:] == guarded[1:], "threads and descriptors"
    assert bare[0] < disabled[0] < guarded[0] <= bare[0] + 4096, "KiB of address space"


def test_the_library_needs_only_libc():
    dynamic = subprocess.check_output(["readelf", "-d", LIBRARY], text=True)
    needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
    assert "libc.so.6" in needed
    assert all(re.match(r"ld-linux|lib(c|dl|pthread|rt)\.so", name) for name in needed)


@pytest.mark.parametrize("source", ["preload/stub_code.S", "fortran_shims/shims.S",
                                    "rank/loader/call_from.S"])
def test_the_stubs_assemble_for_aarch64(source, tmp_path):
    if not shutil.which("clang"):
        pytest.skip("clang is not installed")
    subprocess.run(["clang", "--target=aarch64-linux-gnu", f"-I{ROOT / 'src'}", "-Werror",
                    f"-I{BUILD / 'generated'}", "-c", ROOT / "src" / source], cwd=tmp_path,
                   check=True)
